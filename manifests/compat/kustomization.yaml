# On top of the install: restow serves kube-storage-version-migrator's resource in its place.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crd.yaml
  - rbac.yaml
