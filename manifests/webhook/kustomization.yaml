# The conversion webhook. It needs cert-manager, and not the operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: restow-webhook
labels:
  - pairs: {app.kubernetes.io/name: restow-webhook}
    includeSelectors: true
resources:
  - namespace.yaml
  - rbac.yaml
  - certificate.yaml
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
# Empty until an overlay merges rule files in. Its name follows its content, so new rules roll the pods.
configMapGenerator:
  - name: restow-webhook-rules
