# The same objects as `helm install quorate charts/quorate -n quorate-system --create-namespace`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: quorate-system
resources:
  - namespace.yaml
  - ../crd
  - ../rbac
  - ../manager
