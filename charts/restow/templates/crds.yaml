{{- /* As templates they are upgraded with the chart. They outlive it, and so do the Migrations. */}}
{{- range $file := prepend (ternary (list "compat/crd") list .Values.compat) "base/crd" }}
{{- $crd := include "restow.manifest" (list $ $file) | fromYaml }}
---
{{ merge $crd (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
