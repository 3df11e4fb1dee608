# The CRD with its webhook, for a cluster that has cert-manager.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../manifests/webhook
  - crd.yaml
configMapGenerator:
  - name: restow-webhook-rules
    namespace: restow-webhook
    behavior: merge
    files: [rules.yaml]
patches:
  - target: {kind: Deployment, name: restow-webhook}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --rules=/etc/restow/rules}
