apiVersion: v1
kind: ServiceAccount
metadata:
  name: quorate-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: quorate-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: quorate-operator
subjects:
  - kind: ServiceAccount
    name: quorate-operator
