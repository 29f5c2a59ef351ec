# shellcheck shell=bash
# The back end for a Docker engine: kind, with one control plane and a worker for each node.

node_image=kindest/node:v1.34.3
export KIND_EXPERIMENTAL_PROVIDER=docker

container_of() { # N
  if (($1 == 1)); then echo "$name-worker"; else echo "$name-worker$1"; fi
}

kind_config() {
  cat <<YAML
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    networking: {dnsDomain: "$domain"}
nodes:
  - role: control-plane
YAML
  local n
  for n in $(seq "$nodes"); do
    echo "  - {role: worker, labels: {topology.kubernetes.io/zone: $(zone_of "$n"), hack.quorate.dev/node: \"$n\"}}"
  done
}

set_dns_ttl() {
  kubectl -n kube-system get configmap coredns -o yaml | sed -E "s/ttl [0-9]+/ttl $dns_ttl/" | kubectl replace -f -
  kubectl -n kube-system rollout restart deployment coredns
  kubectl -n kube-system rollout status deployment coredns --timeout 2m
}

cluster_tools() { use_tools kind; }

cluster_up() {
  cluster_tools
  create_state
  kind_config >"$state/kind.yaml"
  kind create cluster --name "$name" --image "$node_image" --config "$state/kind.yaml" --kubeconfig "$KUBECONFIG"
  kubectl wait --for condition=Ready nodes --all --timeout 3m
  ((dns_ttl == 30)) || set_dns_ttl
  kubectl get nodes -L topology.kubernetes.io/zone
}

cluster_down() {
  cluster_tools
  kind delete cluster --name "$name" --kubeconfig "$KUBECONFIG"
  remove_state
}

cluster_load() {
  cluster_tools
  kind load image-archive --name "$name" "$1"
}

cluster_exec() { exec "$@"; }

cluster_metrics() {
  helm upgrade --install metrics-server metrics-server --repo https://kubernetes-sigs.github.io/metrics-server \
    --version 3.13.0 --namespace kube-system --set 'args={--kubelet-insecure-tls}' --wait
  await 120 kubectl top nodes
}

# Packets are dropped, because `docker network disconnect` could change the node's address.
drops() { # --insert|--delete|--check N
  local iptables=(docker exec "$(container_of "$2")" iptables --table mangle "$1")
  "${iptables[@]}" PREROUTING --in-interface eth0 --jump DROP &&
    "${iptables[@]}" POSTROUTING --out-interface eth0 --jump DROP
}
is_cut() { drops --check "$1" 2>/dev/null; }
is_running() { [[ $(docker inspect --format '{{.State.Running}}' "$(container_of "$1")") == true ]]; }

cluster_cut_node() { is_cut "$1" || drops --insert "$1"; }
cluster_heal_node() { ! is_cut "$1" || drops --delete "$1"; }
cluster_start_node() { docker start "$(container_of "$1")" >/dev/null; }

# The cut comes first, or the kernel would tell every peer that the node's sockets closed.
cluster_kill_node() {
  is_running "$1" || return 0
  cluster_cut_node "$1"
  docker kill "$(container_of "$1")" >/dev/null
}
