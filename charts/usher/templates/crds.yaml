{{- /* As templates, the CRDs are upgraded. They are never removed, since that would delete the users' controls. */}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "usher.labels" $ | fromYaml) }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- $_ := set $crd.metadata.annotations "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $_ := set $crd.metadata.annotations "kustomize.toolkit.fluxcd.io/prune" "disabled" }}
---
{{ toYaml $crd }}
{{- end }}
