# shellcheck shell=bash
# The configuration of a node's pod network, containerd and kubelet. `boot` runs them.

pause_image=hack.quorate.dev/pause:1
# Nodes pull from this address in the hub over plain HTTP. Whoever needs a registry starts one there.
export QUORATE_REGISTRY=$hub_ip:5000

configure_node() { # N
  local dir=$state/node$1 tools
  tools=$("$hack/tool" node-tools)
  mkdir -p "$dir"/{cni,lib,log,sysctl,"registries/$QUORATE_REGISTRY"}
  printf 'server = "http://%s"\n[host."http://%s"]\n' "$QUORATE_REGISTRY"{,} >"$dir/registries/$QUORATE_REGISTRY/hosts.toml"
  cat >"$dir/cni/10-pods.conflist" <<JSON
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": {"type": "host-local",
  "dataDir": "$dir/ipam", "subnet": "$(pod_range_of "$1")", "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON
  cat >"$dir/containerd.toml" <<TOML
version = 2
root = "$dir/containerd"
state = "/run/containerd"
grpc.address = "$dir/containerd.sock"
[plugins."io.containerd.internal.v1.opt"]
path = "$dir/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$pause_image"
restrict_oom_score_adj = true
disable_apparmor = true
registry.config_path = "$dir/registries"
cni = {bin_dir = "${tools%/bin}/lib/cni", conf_dir = "$dir/cni"}
TOML
  cat >"$dir/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$dir/containerd.sock
authentication: {x509: {clientCAFile: $pki/ca.crt}}
authorization: {mode: AlwaysAllow}
clusterDNS: [$hub_ip]
clusterDomain: "$domain"
resolvConf: ""
volumePluginDir: $dir/flex
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
featureGates: {KubeletInUserNamespace: true}
YAML
}
