apiVersion: v2
name: quorate
description: An operator that changes who is in a Raft cluster, with no failed write
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.32.0-0"
keywords: [raft, consensus, etcd, operator]
annotations:
  artifacthub.io/license: Apache-2.0
  artifacthub.io/operator: "true"
