# Three voters. It does not name replicas, so applying it again undoes no `kubectl scale` or HPA.
apiVersion: quorate.dev/v1alpha1
kind: RaftCluster
metadata:
  name: demo
spec: {}
