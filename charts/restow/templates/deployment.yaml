{{- $deployment := include "restow.manifest" (list . "base/deployment") | fromYaml }}
{{- $pod := $deployment.spec.template.spec }}
{{- $container := first $pod.containers }}
{{- $_ := set $deployment.spec "replicas" .Values.replicas }}
{{- $_ = set $container "image" .Values.image }}
{{- $_ = set $container "args" (concat $container.args .Values.args) }}
{{- $_ = mergeOverwrite $container.resources .Values.resources }}
{{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}{{ $_ = set $pod $key $value }}{{ end }}
{{- end }}
{{ toYaml $deployment }}
