# shellcheck shell=bash
# The control plane, DNS and the volume provisioner, as plain processes in the hub.

pki=$state/pki

create_certificates() {
  cat >"$state/kubeadm.yaml" <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $hub_ip}
nodeRegistration: {name: hub, criSocket: "unix:///none"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version --output short)
certificatesDir: $pki
encryptionAlgorithm: ECDSA-P256
networking: {serviceSubnet: $service_range, dnsDomain: "$domain"}
YAML
  local phase=(in_hub kubeadm init phase) config=(--config "$state/kubeadm.yaml")
  {
    "${phase[@]}" certs all "${config[@]}" &&
      "${phase[@]}" kubeconfig super-admin "${config[@]}" --kubeconfig-dir "$state"
  } >"$state/log/kubeadm.log" 2>&1 || die "kubeadm failed: $(cat "$state/log/kubeadm.log")"
  mv "$state/super-admin.conf" "$KUBECONFIG"
}

start_api_server() {
  daemon hub etcd etcd --data-dir "$state/etcd" --unsafe-no-fsync --log-level warn
  daemon hub kube-apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 \
    --advertise-address "$hub_ip" --service-cluster-ip-range "$service_range" --authorization-mode Node,RBAC \
    --enable-admission-plugins OwnerReferencesPermissionEnforcement \
    --client-ca-file "$pki/ca.crt" --tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key" \
    --service-account-key-file "$pki/sa.pub" --service-account-signing-key-file "$pki/sa.key" \
    --service-account-issuer "https://kubernetes.default.svc.$domain" \
    --kubelet-client-certificate "$pki/apiserver-kubelet-client.crt" \
    --kubelet-client-key "$pki/apiserver-kubelet-client.key" \
    --kubelet-preferred-address-types InternalIP --enable-aggregator-routing \
    --requestheader-client-ca-file "$pki/front-proxy-ca.crt" --requestheader-allowed-names front-proxy-client \
    --requestheader-username-headers X-Remote-User --requestheader-group-headers X-Remote-Group \
    --requestheader-extra-headers-prefix X-Remote-Extra- \
    --proxy-client-cert-file "$pki/front-proxy-client.crt" --proxy-client-key-file "$pki/front-proxy-client.key"
  await 120 in_hub kubectl get --raw /readyz
}

start_dns() {
  cat >"$state/Corefile" <<COREFILE
$domain:53 {
  bind $hub_ip
  kubernetes $domain {
    kubeconfig $KUBECONFIG kubernetes-super-admin@kubernetes
    ttl $dns_ttl
  }
  $( ((dns_ttl == 0)) || echo "cache $dns_ttl")
}
# There is no upstream. Other names do not exist, as at the end of a pod's search path in any cluster.
.:53 {
  bind $hub_ip
  template ANY ANY {
    rcode NXDOMAIN
  }
}
COREFILE
  daemon hub coredns coredns -conf "$state/Corefile"
}

start_control_plane() {
  create_certificates
  start_api_server
  local common=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
  daemon hub kube-controller-manager kube-controller-manager "${common[@]}" --use-service-account-credentials \
    --root-ca-file "$pki/ca.crt" --service-account-private-key-file "$pki/sa.key" \
    --flex-volume-plugin-dir "$state/flex"
  daemon hub kube-scheduler kube-scheduler "${common[@]}"
  start_dns
  daemon hub volumes "$state/bin/volumes" "$KUBECONFIG" "$state/volumes"
  in_hub kubectl apply -f "$hack/lib/netns/storage.yaml" >/dev/null
}
