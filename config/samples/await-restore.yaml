# Serves nothing until: kubectl raft restore restored FILE
apiVersion: quorate.dev/v1alpha1
kind: RaftCluster
metadata:
  name: restored
spec:
  bootstrap: AwaitRestore
