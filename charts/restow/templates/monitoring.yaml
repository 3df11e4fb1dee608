{{- if .Values.monitoring }}
{{ include "restow.manifest" (list . "monitoring/scraping") }}
---
{{ include "restow.manifest" (list . "monitoring/alerts") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: restow-dashboard
  labels: {grafana_dashboard: "1"}
data:
  restow.json: {{ .Files.Get "manifests/monitoring/dashboard.json" | quote }}
{{- end }}
