{{- $files := list "base/rbac" "base/policy" "base/priority" }}
{{- if .Values.wildcard }}{{ $files = append $files "base/wildcard" }}{{ end }}
{{- if .Values.compat }}{{ $files = append $files "compat/rbac" }}{{ end }}
{{- range $files }}
---
{{ include "restow.manifest" (list $ .) }}
{{- end }}
