{{/* A file of the kustomize install, moved to the release's namespace. Takes (list $ "base/rbac"). */}}
{{- define "restow.manifest" -}}
{{- $root := first . -}}
{{- $root.Files.Get (printf "manifests/%s.yaml" (last .)) | replace "restow-system" $root.Release.Namespace -}}
{{- end -}}
