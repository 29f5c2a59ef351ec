# The leader commits with one follower. An election needs three of the four.
apiVersion: quorate.dev/v1alpha1
kind: RaftCluster
metadata:
  name: threshold
spec:
  replicas: 4
  quorum:
    threshold: {write: 2}
