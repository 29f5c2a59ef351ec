apiVersion: quorate.dev/v1alpha1
kind: RaftCluster
metadata:
  name: hashicorp
spec:
  image: quorate-hashicorp:dev
