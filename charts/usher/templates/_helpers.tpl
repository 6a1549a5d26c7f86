{{/* A cluster has one usher, so names do not depend on the release's. */}}

{{- define "usher.labels" -}}
app.kubernetes.io/name: usher
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{/* Takes the component's name. */}}
{{- define "usher.selector" -}}
app.kubernetes.io/name: usher
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes a list of the root and a name. */}}
{{- define "usher.metadata" -}}
name: {{ last . }}
namespace: {{ (first .).Release.Namespace }}
labels: {{- include "usher.labels" (first .) | nindent 2 }}
{{- end }}

{{- define "usher.image" -}}
{{- with .Values.image }}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- define "usher.tlsSecret" -}}
{{- if eq .Values.certificates.source "Secret" }}
{{- required "certificates.secret.name is required when certificates.source is Secret" .Values.certificates.secret.name }}
{{- else if eq .Values.certificates.source "CertManager" }}usher-webhook-tls
{{- else }}usher-tls
{{- end }}
{{- end }}

{{/* What the controller does about certificates: Issue, Inject or None. */}}
{{- define "usher.certificateDuty" -}}
{{- with .Values.certificates }}
{{- if eq .source "SelfManaged" }}Issue{{ else if and (eq .source "Secret") (not .secret.caBundle) }}Inject{{ else }}None{{ end }}
{{- end }}
{{- end }}

{{/* A rule's namespace selector with the exclusions, as JSON. Takes root, rule, and optionally strict: an operator. */}}
{{- define "usher.namespaceSelector" -}}
{{- $values := .root.Values }}
{{- $names := $values.webhook.excludeNamespaces }}
{{- if $values.webhook.excludeOwnNamespaces }}
{{- $names = concat $names (list .root.Release.Namespace $values.tekton.namespace (printf "%s-resolvers" $values.tekton.namespace)) }}
{{- end }}
{{- $expressions := list (dict "key" "usher.tekton.dev/ignore" "operator" "NotIn" "values" (list "true")) }}
{{- if $names }}
{{- $expressions = append $expressions (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (uniq $names)) }}
{{- end }}
{{- with .strict }}
{{- $expressions = append $expressions (dict "key" "usher.tekton.dev/strict" "operator" . "values" (list "true")) }}
{{- end }}
{{- $own := .rule.namespaceSelector | default dict }}
{{- set (deepCopy $own) "matchExpressions" (concat $expressions ($own.matchExpressions | default list)) | toJson }}
{{- end }}

{{/* "true" or "false". After an upgrade with --reuse-values the value may be missing. */}}
{{- define "usher.moveAssistants" }}{{ dig "moveAssistants" true .Values.affinity }}{{ end }}

{{/* The flags that the webhook and the controller share. */}}
{{- define "usher.args" -}}
{{- $scope := dict }}
{{- range $name, $rule := .Values.webhook.rules }}
{{- $namespaces := include "usher.namespaceSelector" (dict "root" $ "rule" $rule) | fromJson }}
{{- $_ := set $scope $name (dict "namespaceSelector" $namespaces "objectSelector" $rule.objectSelector "disabled" (not $rule.enabled)) }}
{{- end }}
{{- with .Values -}}
- --namespace={{ $.Release.Namespace }}
- --tekton-namespace={{ .tekton.namespace }}
- --tekton-service-account={{ .tekton.serviceAccount }}
- --affinity={{ .affinity.mode }}
- --move-assistants={{ include "usher.moveAssistants" $ }}
- --concurrency={{ .concurrency.mode }}
- --gate-missed-runs={{ include "usher.gatesMissedRuns" $ }}
- --volumes={{ .volumes.mode }}
- --resolution={{ .resolution.mode }}
- {{ printf "--scope=%s" (toJson $scope) | squote }}
- --pvc-cleanup={{ .volumes.cleanup }}
- --pvc-retention={{ .volumes.retention }}
- --delete-orphans={{ .volumes.deleteOrphans }}
- --retry-budget={{ .resolution.budget }}
- --retry-ambiguous-budget={{ .resolution.ambiguousBudget }}
- --retry-fetch-timeout={{ .resolution.fetchTimeout | default "1m" }}
- --retry-initial-backoff={{ .resolution.backoff.initial }}
- --retry-max-backoff={{ .resolution.backoff.max }}
{{- range .resolution.patterns }}
{{- /* A pattern that does not compile fails here, and not in a crash loop. The kubelet would expand a single dollar. */}}
{{- $_ := mustRegexMatch .match "" }}
- {{ printf "--retry-pattern=%s" (toJson .) | replace "$" "$$" | quote }}
{{- end }}
- --absorb-duplicates={{ .resolution.absorbDuplicates }}
- --tls-secret={{ include "usher.tlsSecret" $ }}
- --metrics-port={{ .metrics.port }}
- --log-level={{ .logLevel }}
{{- if .listenOnPodIP }}
- --bind-address=$(POD_IP)
{{- end }}
{{- end }}
{{- end }}
