# The default install. The folders beside base are its variants and additions.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
