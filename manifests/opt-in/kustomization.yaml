# In place of the default install: only CRDs labelled restow.dev/auto=true get a Migration by themselves.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - target: {kind: Deployment, name: restow}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --auto=opt-in}
