apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: quorate-operator-election
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [quorate-operator]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: quorate-operator-election
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: quorate-operator-election
subjects:
  - kind: ServiceAccount
    name: quorate-operator
