# shellcheck shell=bash
# The cluster's network namespaces, and the processes in them. The control plane runs in "hub",
# whose bridge joins "node1", "node2" and so on. A process belongs to the cluster if it is in one of
# these, so there are no pid files to go stale.

hub_ip=10.77.0.1 service_range=10.79.0.0/16
node_ip() { echo "10.77.0.1$1"; }
all_pod_ranges() { echo 10.78.0.0/16; }
pod_range_of() { echo "10.78.$1.0/24"; }

inside() { nsenter "--net=/run/netns/$name-$1" -- "${@:2}"; }
in_hub() { inside hub "$@"; }

daemon() { # NAMESPACE LOG COMMAND...
  setsid --fork nsenter "--net=/run/netns/$name-$1" -- "${@:3}" </dev/null >>"$state/log/$2.log" 2>&1
}

processes_in() { ip netns pids "$name-$1"; }
is_running() { [[ -n $(processes_in "$1") ]]; }
is_empty() { ! is_running "$1"; }

kill_all_in() { # NAMESPACE; succeeds once nothing is left to kill
  processes_in "$1" | xargs --no-run-if-empty kill -KILL
  is_empty "$1"
}

# The hub reaches Services through the kube-proxy of any one node whose link is up.
set_link() { # N up|down
  in_hub ip link set "node$1" "$2"
  local n
  for n in $(seq "$nodes"); do
    if [[ -n $(in_hub ip link show dev "node$n" up) ]] && is_running "node$n"; then
      in_hub ip route replace "$service_range" via "$(node_ip "$n")"
      return
    fi
  done
  in_hub ip route replace "$service_range" via "$(node_ip "$1")"
}

add_namespace() {
  ip netns add "$name-$1"
  inside "$1" ip link set lo up
  inside "$1" sysctl -qw net.ipv4.ip_forward=1
}

create_network() {
  add_namespace hub
  in_hub ip link add br0 type bridge
  in_hub ip address add "$hub_ip/24" dev br0
  in_hub ip link set br0 up
  local n peer
  for n in $(seq "$nodes"); do
    add_namespace "node$n"
    in_hub ip link add "node$n" type veth peer name eth0 netns "$name-node$n"
    in_hub ip link set "node$n" master br0 up
    in_hub ip route add "$(pod_range_of "$n")" via "$(node_ip "$n")"
    inside "node$n" ip address add "$(node_ip "$n")/24" dev eth0
    inside "node$n" ip link set eth0 up
    inside "node$n" ip route add default via "$hub_ip"
    for peer in $(seq "$nodes"); do
      ((peer == n)) || inside "node$n" ip route add "$(pod_range_of "$peer")" via "$(node_ip "$peer")"
    done
  done
}

remove_network() {
  local file
  for file in "/run/netns/$name"-{node?,hub}; do
    [[ -e $file ]] || continue
    await 30 kill_all_in "${file##*-}"
    ip netns delete "${file##*/}"
  done
}
