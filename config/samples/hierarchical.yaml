# Most members of most zones: with three members in each of three zones, two in each of two.
# Every Kubernetes node needs the label.
apiVersion: quorate.dev/v1alpha1
kind: RaftCluster
metadata:
  name: hierarchical
spec:
  replicas: 9
  quorum:
    hierarchical:
      topologyKeys: [topology.kubernetes.io/zone]
