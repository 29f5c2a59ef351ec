# The same objects as `helm install quorate charts/quorate -n quorate-system --create-namespace`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: quorate-system
resources:
  - namespace.yaml
  - ../crd
  - ../rbac
  - ../manager
# kustomize does not know that these two kinds have no namespace.
transformers:
  - |
    apiVersion: builtin
    kind: PatchTransformer
    metadata: {name: no-namespace}
    target: {group: admissionregistration.k8s.io}
    patch: '[{"op": "remove", "path": "/metadata/namespace"}]'
