# Member 0 commits or elects with any one other. Without it, all three others are needed.
apiVersion: quorate.dev/v1alpha1
kind: RaftCluster
metadata:
  name: weighted
spec:
  replicas: 4
  quorum:
    weighted:
      weights: {"0": 2}
      write: 3
