# shellcheck shell=bash
# The back end for a cluster that the user names in QUORATE_CONTEXT. It never starts, stops or
# breaks that cluster, and never reads or changes the current context.

cluster_tools() { :; }
cluster_up() { cluster_exec kubectl get nodes; }
cluster_down() { :; }
cluster_metrics() { cluster_exec kubectl top nodes; }
cluster_load() { die "images reach $QUORATE_CONTEXT through a registry: run 'make push IMG=…'"; }

refuse() { die "the nodes of $QUORATE_CONTEXT are left alone: '$command' needs a local cluster"; }
cluster_kill_node() { refuse; }
cluster_start_node() { refuse; }
cluster_cut_node() { refuse; }
cluster_heal_node() { refuse; }

# The command sees a kubeconfig that holds the named context and no other.
cluster_exec() {
  only_context=$(mktemp)
  trap 'rm -f "$only_context"' EXIT
  kubectl config view --minify --flatten "--context=$QUORATE_CONTEXT" >"$only_context" ||
    die "QUORATE_CONTEXT is '$QUORATE_CONTEXT', which 'kubectl config get-contexts' does not list"
  KUBECONFIG=$only_context "$@"
}
