apiVersion: quorate.dev/v1alpha1
kind: RaftCluster
metadata:
  name: job
spec:
  image: quorate-job:dev
