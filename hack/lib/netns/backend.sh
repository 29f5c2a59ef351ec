# shellcheck shell=bash
# The back end that needs no Docker: the control plane and each node are processes in network
# namespaces with no route out. Linux, as root.

[[ $(uname) == Linux && $EUID == 0 ]] ||
  die "a local cluster needs a running Docker engine, or root on Linux (or name a cluster in QUORATE_CONTEXT)"
((${#state} <= 70)) || die "QUORATE_STATE is longer than 70 bytes, which leaves no room for the sockets in it"

. "$hack/lib/netns/network.sh"
. "$hack/lib/netns/cgroups.sh"
. "$hack/lib/netns/control-plane.sh"
. "$hack/lib/netns/node.sh"

cluster_tools() {
  local pair missing=()
  for pair in containerd:containerd ctr:containerd nft:nftables iptables:iptables conntrack:conntrack \
    catatonit:catatonit ip:iproute2 sysctl:procps; do
    command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  if ((${#missing[@]})); then
    command -v apt-get >/dev/null || die "install these packages first: ${missing[*]}"
    say "installing with apt-get: ${missing[*]}"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
  fi
  use_tools etcd kube-apiserver node-tools
}

cluster_up() {
  require_controllers
  cluster_tools
  create_state
  say "starting $nodes nodes; the logs are in $state/log"
  mkdir "$state"/{bin,log,volumes}
  CGO_ENABLED=0 go -C "$hack" build -o "$state/bin/" ./cmd/image ./cmd/volumes
  "$state/bin/image" -tag "$pause_image" -out "$state/pause.tar" -arg -P "$(command -v catatonit)"
  create_network
  start_control_plane
  local n
  for n in $(seq "$nodes"); do
    configure_node "$n"
    cluster_start_node "$n"
  done
  for n in $(seq "$nodes"); do
    await 120 in_hub kubectl wait --for condition=Ready "node/node$n" --timeout 2s
  done
  await 60 in_hub kubectl get serviceaccount default
  in_hub kubectl get nodes -L topology.kubernetes.io/zone
}

cluster_down() {
  [[ $(ip netns identify) != "$name"-* ]] || die "'down' cannot run under 'hack/cluster exec', which it ends"
  remove_network
  remove_cgroups
  remove_state
}

cluster_load() {
  local n job jobs=()
  for n in $(seq "$nodes"); do
    if is_empty "node$n"; then
      say "node $n is down and does not get $1"
      continue
    fi
    await 30 ctr --address "$state/node$n/containerd.sock" version
    ctr --address "$state/node$n/containerd.sock" --namespace k8s.io images import "$1" >/dev/null &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job"; done
}

cluster_exec() { exec nsenter "--net=/run/netns/$name-hub" -- "$@"; }

cluster_metrics() {
  ! in_hub kubectl top nodes >/dev/null 2>&1 || return 0
  use_tools metrics-server
  daemon hub metrics-server metrics-server --{,authentication-,authorization-}kubeconfig="$KUBECONFIG" \
    --cert-dir "$state/metrics" --secure-port 4443 --kubelet-insecure-tls --metric-resolution 15s \
    --kubelet-preferred-address-types InternalIP
  in_hub kubectl apply -f "$hack/lib/netns/metrics.yaml" >/dev/null
  await 120 in_hub kubectl top nodes
}

cluster_cut_node() { set_link "$1" down; }
cluster_heal_node() { set_link "$1" up; }

# The link goes first, or the kernel would tell every peer that the node's sockets closed.
cluster_kill_node() {
  set_link "$1" down
  await 30 kill_all_in "node$1"
}

# When unshare ends, the node's PID namespace ends, and all its pods with it.
cluster_start_node() {
  set_link "$1" up
  is_empty "node$1" || return 0
  use_tools node-tools
  daemon "node$1" "node$1" unshare --mount --uts --pid --kill-child --mount-proc "$hack/lib/netns/boot" enter "$1"
  await 30 is_running "node$1"
}
