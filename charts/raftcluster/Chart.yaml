apiVersion: v2
name: raftcluster
description: One RaftCluster for the Quorate operator, with an optional autoscaler
type: application
version: 0.1.0
kubeVersion: ">=1.32.0-0"
keywords: [raft, consensus, etcd]
annotations:
  artifacthub.io/license: Apache-2.0
