# Any two of 0, 1 and 2 elect. Writes also need member 8, which so holds all of them, and never leads.
# Members 3 to 7 are learners.
apiVersion: quorate.dev/v1alpha1
kind: RaftCluster
metadata:
  name: explicit
spec:
  replicas: 9
  neverLead: [8]
  quorum:
    explicit:
      read: [[0, 1], [0, 2], [1, 2]]
      write: [[0, 1, 8], [0, 2, 8], [1, 2, 8]]
