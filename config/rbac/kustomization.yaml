apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: quorate-operator
      app.kubernetes.io/instance: quorate
resources:
  - role.yaml
  - account.yaml
  - election.yaml
  - users.yaml
