{{/* CEL for the match conditions, which keep every request that usher has nothing to say about inside the API server. */}}

{{/* These take "object" or "oldObject". */}}
{{- define "usher.cel.status" }}{{ . }}.?spec.?status.orValue(''){{ end }}
{{- define "usher.cel.holdLabel" }}({{ . }}.metadata.?labels[?'tekton.dev/ok-to-start'].orValue('') == 'true'){{ end }}
{{- define "usher.cel.failed" }}{{ . }}.?status.?conditions.orValue([]).exists(c, c.type == 'Succeeded' && c.status == 'False'){{ end }}
{{- define "usher.cel.deferred" }}object.?status.?annotations[?'usher.tekton.dev/deferred-until'].hasValue(){{ end }}
{{- define "usher.cel.record" }}{{ . }}.?status.?annotations[?'usher.tekton.dev/retry'].orValue(''){{ end }}
{{- define "usher.cel.changesRecord" }}({{ include "usher.cel.record" "object" }} != {{ include "usher.cel.record" "oldObject" }} && object.?status.?data.orValue('') == ''){{ end }}
{{- define "usher.cel.firstCondition" }}{{ . }}.?status.?conditions[?0]{{ end }}
{{- define "usher.cel.marked" }}({{ include "usher.cel.firstCondition" . }}.?type.orValue('') == 'Admitted'){{ end }}

{{- define "usher.cel.tektons" }}object.?spec.?managedBy.orValue('') in ['', 'tekton.dev/pipeline']{{ end }}

{{- define "usher.cel.byUsher" -}}
{{- $account := printf "system:serviceaccount:%s:usher" .Release.Namespace -}}
request.userInfo.username in ['{{ $account }}-controller', '{{ $account }}-hooks', '{{ $account }}-upgrade-hooks']
{{- end }}

{{/* The same as concurrency.StartsUserPending. */}}
{{- define "usher.cel.startsUserPending" -}}
{{- $old := include "usher.cel.status" "oldObject" }}{{ $new := include "usher.cel.status" "object" -}}
({{ $old }} != '' && !oldObject.?status.?startTime.hasValue() && !{{ include "usher.cel.holdLabel" "oldObject" }}
&& ({{ $old }}.endsWith('Pending') || oldObject.metadata.?labels[?'tekton.dev/concurrency'].orValue('') != 'true')
&& ({{ $new }} == '' || {{ $new }}.endsWith('Pending') && {{ include "usher.cel.holdLabel" "object" }}))
{{- end }}

{{/* The status of a run that may be held has changed. */}}
{{- define "usher.cel.movesHeld" -}}
({{ include "usher.cel.holdLabel" "oldObject" }} && !oldObject.?status.?startTime.hasValue()
&& {{ include "usher.cel.status" "oldObject" }} != '' && {{ include "usher.cel.status" "oldObject" }} != {{ include "usher.cel.status" "object" }})
{{- end }}

{{/*
The cancels that concurrency.HardenCancel and mutators.KeepSpecOfHeld see besides a held run's: that of a governed run
which is Pending for its creator, or released and not yet started, and a request that Tekton's defaults would block.
*/}}
{{- define "usher.cel.cancelsUnstarted" -}}
{{- $old := include "usher.cel.status" "oldObject" }}{{ $new := include "usher.cel.status" "object" -}}
(!oldObject.?status.?startTime.hasValue()
&& ({{ $old }} == 'PipelineRunPending' && ({{ $new }} == 'Cancelled' || {{ $new }}.endsWith('RunFinally'))
&& oldObject.metadata.?labels.orValue({}).exists(k, k.contains('concurrency.usher.tekton.dev/'))
|| {{ $old }} == '' && {{ $new }} == 'Cancelled' && oldObject.metadata.?labels[?'tekton.dev/concurrency'].orValue('') == 'true'
|| object.metadata.?annotations[?'usher.tekton.dev/cancel-requested-by'].hasValue() && {{ include "usher.cel.changesSpec" . }}))
{{- end }}

{{/* See concurrency.KeepCancel. */}}
{{- define "usher.cel.withdrawsCancel" -}}
{{- $old := include "usher.cel.status" "oldObject" -}}
({{ $old }} != '' && !{{ $old }}.endsWith('Pending') && {{ include "usher.cel.status" "object" }} == ''
&& (oldObject.metadata.?labels[?'tekton.dev/concurrency'].orValue('') == 'true' || {{ include "usher.cel.gate" "oldObject" }}.startsWith('closed:')))
{{- end }}

{{/* See concurrency.SignCancelRequest. */}}
{{- define "usher.cel.forgesCancelRequest" -}}
{{- $request := "metadata.?annotations[?'usher.tekton.dev/cancel-requested-by']" -}}
(object.kind == 'PipelineRun' && object.{{ $request }} != oldObject.{{ $request }}
&& object.{{ $request }}.orValue(request.userInfo.username) != request.userInfo.username)
{{- end }}

{{/* A status write from a stale cache, which would take the mark off a cancelled run. See mutators.KeepCancelMark. */}}
{{- define "usher.cel.dropsMark" -}}
({{ include "usher.cel.marked" "oldObject" }} && {{ include "usher.cel.firstCondition" "object" }}.?status.orValue('') == 'Unknown')
{{- end }}

{{/* Tekton has labelled a held run with its own name, for want of its remote Pipeline's. See concurrency.DropPlaceholderName. */}}
{{- define "usher.cel.setsPlaceholderName" -}}
({{ include "usher.cel.holdLabel" "object" }} && {{ include "usher.cel.status" "object" }} == 'PipelineRunPending' && object.spec.?pipelineRef.?resolver.hasValue()
&& !oldObject.metadata.?labels[?'tekton.dev/pipeline'].hasValue() && object.metadata.labels[?'tekton.dev/pipeline'].orValue('') == object.metadata.name)
{{- end }}

{{/* The same keys as run.IsStampLabel and run.IsStampAnnotation. */}}
{{- define "usher.cel.changesStamps" -}}
{{- $stamps := dict
  "labels" "(k in ['tekton.dev/ok-to-start', 'tekton.dev/concurrency'] || k.startsWith('concurrency.usher.tekton.dev/') || k.startsWith('cluster-concurrency.usher.tekton.dev/'))"
  "annotations" "(k in ['usher.tekton.dev/arrived', 'usher.tekton.dev/cancelled-by', 'usher.tekton.dev/released-by', 'usher.tekton.dev/released-past', 'usher.tekton.dev/queue-record', 'usher.tekton.dev/held-at-creation', 'usher.tekton.dev/gate', 'usher.tekton.dev/affinity-assistant', 'usher.tekton.dev/created-by', 'usher.tekton.dev/put-first', 'usher.tekton.dev/waited'] || k.startsWith('slot.usher.tekton.dev/') || k.startsWith('cluster-slot.usher.tekton.dev/'))" }}
{{- $tests := list }}
{{- range $field, $isStamp := $stamps }}
{{- range list "object" "oldObject" }}
{{- $tests = append $tests (printf "%s.metadata.?%s.orValue({}).exists(k, %s && object.metadata.?%s[?k] != oldObject.metadata.?%s[?k])" . $field $isStamp $field $field) }}
{{- end }}
{{- end -}}
({{ join "\n|| " $tests }})
{{- end }}

{{/* The opposite of run.Revision.SameSpec. Tekton's webhook has applied its defaults by the time this is evaluated. */}}
{{- define "usher.cel.changesSpec" -}}
(object.spec.exists(k, !k.startsWith('status') && object.spec[?k] != oldObject.spec[?k])
|| oldObject.spec.exists(k, !k.startsWith('status') && !(k in object.spec)))
{{- end }}

{{/* The writes of "usher cancel" and "usher release", when there is nothing to correct. People reach for those when the webhook hangs. */}}
{{- define "usher.cel.byHand" -}}
{{- $new := include "usher.cel.status" "object" -}}
((({{ $new }} == 'TaskRunCancelled' || {{ $new }} == 'Cancelled' && {{ include "usher.cel.marked" "oldObject" }}) && !{{ include "usher.cel.changesStamps" . }}
|| {{ $new }} == '' && object.metadata.?annotations[?'usher.tekton.dev/released-by'].orValue('') == request.userInfo.username
&& object.metadata.?annotations[?'usher.tekton.dev/arrived'] == oldObject.metadata.?annotations[?'usher.tekton.dev/arrived']
&& (object.kind == 'TaskRun' ? {{ include "usher.cel.movesHeld" . }}
: {{ include "usher.cel.gate" "object" }} == 'open:' + object.metadata.uid && {{ include "usher.cel.gate" "object" }} != {{ include "usher.cel.gate" "oldObject" }}))
&& !{{ include "usher.cel.changesSpec" . }})
{{- end }}

{{- define "usher.webhookMetadata" -}}
name: webhook.usher.tekton.dev
labels: {{- include "usher.labels" . | nindent 2 }}
{{- $annotations := dict
  "argocd.argoproj.io/sync-wave" "1"
  "admissions.enforcer/disabled" "true"
  "usher.tekton.dev/revision" (toString .Release.Revision)
  "usher.tekton.dev/tls-secret" (printf "%s/%s" .Release.Namespace (include "usher.tlsSecret" .)) }}
{{- if eq .Values.certificates.source "CertManager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/usher-webhook" .Release.Namespace) }}
{{- end }}
annotations: {{- mergeOverwrite $annotations (.Values.webhook.configurationAnnotations | default dict) | toYaml | nindent 2 }}
{{- end }}

{{/*
A webhook's namespace selector, as JSON. Takes what usher.webhook does.
Where AKS's enforcer has added to the selector, it owns all of it, and a server-side apply of anything else is a conflict. So its additions stay.
*/}}
{{- define "usher.webhookNamespaceSelector" -}}
{{- $selector := include "usher.namespaceSelector" . | fromJson }}
{{- $kind := ternary "MutatingWebhookConfiguration" "ValidatingWebhookConfiguration" (hasKey . "mutating") }}
{{- $live := lookup "admissionregistration.k8s.io/v1" $kind "" "webhook.usher.tekton.dev" }}
{{- $enforced := dig "metadata" "managedFields" list $live | toJson | contains "admissionsenforcer" }}
{{- range $live.webhooks }}
{{- if and $enforced (eq .name (print $.name ".usher.tekton.dev")) }}
{{- range dig "namespaceSelector" "matchExpressions" list . }}
{{- if and (has .key (list "control-plane" "kubernetes.azure.com/managedby")) (not (has . $selector.matchExpressions)) }}
{{- $_ := set $selector "matchExpressions" (append $selector.matchExpressions .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $selector }}
{{- end }}

{{/*
One webhook. Takes root, name, path, resources, operations and when (CEL), and optionally:
rule (the admin's values), strict (an operator for the strict label), failurePolicy, timeoutSeconds, mutating, group and versions.
*/}}
{{- define "usher.webhook" }}
{{- $rule := .rule | default dict }}
- name: {{ .name }}.usher.tekton.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  {{- if .mutating }}
  reinvocationPolicy: IfNeeded
  {{- end }}
  failurePolicy: {{ .failurePolicy | default $rule.failurePolicy }}
  timeoutSeconds: {{ .timeoutSeconds | default $rule.timeoutSeconds | default 5 }}
  clientConfig:
    service: {namespace: {{ .root.Release.Namespace }}, name: usher-webhook, port: {{ .root.Values.webhook.servicePort }}, path: {{ .path }}}
    {{- with .root.Values.certificates }}
    {{- if and (eq .source "Secret") .secret.caBundle }}
    caBundle: {{ b64enc .secret.caBundle }}
    {{- end }}
    {{- end }}
  rules:
  - apiGroups: [{{ .group | default "tekton.dev" }}]
    apiVersions: [{{ .versions | default "v1, v1beta1" }}]
    resources: [{{ .resources }}]
    operations: [{{ .operations }}]
    scope: "*"
  {{- if .rule }}
  namespaceSelector: {{ include "usher.webhookNamespaceSelector" . }}
  {{- end }}
  {{- with $rule.objectSelector }}
  objectSelector: {{ toJson . }}
  {{- end }}
  matchConditions:
  - name: usher.tekton.dev/relevant
    expression: |- {{- .when | trim | nindent 6 }}
  {{- with $rule.matchConditions }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/*
Takes the root, the rendered webhooks, and the name of every webhook that any release has had.
cert-manager's injector co-owns each entry, so a server-side apply that dropped one would leave
half of it behind, and be refused. Where it is or was at work, a webhook that is not in use stays, with no rules.
*/}}
{{- define "usher.withIdleWebhooks" }}
{{- $root := index . 0 }}
{{- $inUse := index . 1 }}
{{- $live := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "webhook.usher.tekton.dev" }}
{{- $injected := or (eq $root.Values.certificates.source "CertManager") (dig "metadata" "managedFields" list $live | toJson | contains "cainjector") }}
{{- $inUse }}
{{- range index . 2 }}
{{- if and $injected (not (contains (print "- name: " . ".usher.tekton.dev") $inUse)) }}
- name: {{ . }}.usher.tekton.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  clientConfig:
    service: {namespace: {{ $root.Release.Namespace }}, name: usher-webhook}
{{- end }}
{{- end }}
{{- end }}
