# Rows 0 1 2, 3 4 5 and 6 7 8. A full row elects, and one member of each row commits.
apiVersion: quorate.dev/v1alpha1
kind: RaftCluster
metadata:
  name: grid
spec:
  replicas: 9
  quorum:
    grid: {columns: 3}
