apiVersion: quorate.dev/v1alpha1
kind: RaftCluster
metadata:
  name: counter
spec:
  image: quorate-counter:dev
