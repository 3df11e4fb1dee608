# On top of the install. It needs the Prometheus Operator's CRDs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: restow-system
resources:
  - scraping.yaml
  - alerts.yaml
configMapGenerator:
  - name: restow-dashboard
    files: [restow.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"} # what Grafana's sidecar looks for
