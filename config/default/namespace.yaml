apiVersion: v1
kind: Namespace
metadata:
  name: quorate-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
