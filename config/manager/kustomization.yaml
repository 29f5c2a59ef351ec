apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/name: quorate-operator
      app.kubernetes.io/instance: quorate
resources:
  - deployment.yaml
