{{/*
"true" or "false". A policy cannot evaluate the admin's matchConditions, so it would take the runs that they leave out for missed ones.
After an upgrade with --reuse-values the value may be missing.
*/}}
{{- define "usher.gatesMissedRuns" -}}
{{- $rule := .Values.webhook.rules.pipelineRuns }}
{{- and (dig "gateMissedRuns" true .Values.concurrency) (eq .Values.concurrency.mode "Enforce") $rule.enabled (not $rule.matchConditions) }}
{{- end }}

{{- define "usher.cel.byTekton" -}}
request.userInfo.username == 'system:serviceaccount:{{ .Values.tekton.namespace }}:{{ .Values.tekton.serviceAccount }}'
{{- end }}

{{/* Takes "object" or "oldObject". */}}
{{- define "usher.cel.gate" }}{{ . }}.metadata.?annotations[?'usher.tekton.dev/gate'].orValue(''){{ end }}

{{/* These two are about the run that owns the object, and say the same as Run.GateIsClosed and Run.GateIsOpen. */}}
{{- define "usher.cel.gateIsClosed" -}}
object.metadata.?ownerReferences.orValue([]).exists(o, {{ include "usher.cel.gate" "object" }} == 'closed:' + o.uid)
{{- end }}

{{- define "usher.cel.gateIsOpen" -}}
{{- $gate := include "usher.cel.gate" "object" -}}
({{ $gate }}.startsWith('open:')
&& object.metadata.ownerReferences.exists(o, {{ $gate }}.substring(5).split(',').exists(id,
  id == o.uid || id == o.name || size(o.name) >= 5 && id == o.name.substring(0, size(o.name) - 5) + '*')))
{{- end }}

{{/*
Tekton gives up a matrix at the first shard that is refused, and never creates the rest if an earlier one exists.
So only the first shard is ever refused. This is Run.IsLaterShard.
*/}}
{{- define "usher.cel.isLaterShard" -}}
{{- $task := "'-' + object.metadata.?labels[?'tekton.dev/pipelineTask'].orValue('')" -}}
(object.metadata.?name.orValue('').matches('-[1-9][0-9]*$') && has(object.metadata.ownerReferences)
&& !object.metadata.ownerReferences.exists(o, object.metadata.name == o.name + {{ $task }})
&& !(size(object.metadata.name) == 63 && object.metadata.name.endsWith({{ $task }})))
{{- end }}

{{/* Takes a list of an optional label selector, and CEL for the optional value of the label KEY. */}}
{{- define "usher.cel.selects" -}}
{{- $selector := first . }}{{ $byName := replace "KEY" "k" (last .) }}{{ $byExpression := replace "KEY" "e.key" (last .) -}}
{{ $selector }}.?matchLabels.orValue({}).all(k, {{ $byName }} == {{ $selector }}.?matchLabels[?k])
&& {{ $selector }}.?matchExpressions.orValue([]).all(e, (e.operator in ['In', 'Exists'])
  == ({{ $byExpression }}.hasValue() && (e.operator in ['Exists', 'DoesNotExist'] || {{ $byExpression }}.value() in e.values)))
{{- end }}

{{/* The webhook has stamped this very TaskRun: see run.Creator. A copy of a run that has started brings its original's stamps. */}}
{{- define "usher.cel.taskWasSeen" -}}
{{- $creator := "object.metadata.?annotations[?'usher.tekton.dev/created-by'].orValue('')" -}}
({{ include "usher.cel.byTekton" . }} ? object.metadata.?ownerReferences.orValue([]).exists(o, {{ $creator }} == 'parent:' + o.uid)
: {{ $creator }} != '' && !object.metadata.?labels[?'tekton.dev/concurrency'].hasValue())
{{- end }}

{{/*
A policy and its binding. Takes root, name, rule (the admin's values), resources, objectSelector, message,
when and allows (both CEL), and optionally paramKind.
*/}}
{{- define "usher.gatePolicy" }}
{{- $metadata := omit (include "usher.metadata" (list .root .name) | fromYaml) "namespace" }}
{{- $_ := set $metadata.labels "app.kubernetes.io/component" "gate" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  # An error would be a 422, which fails the run.
  failurePolicy: Ignore
  {{- with .paramKind }}
  paramKind: {apiVersion: tekton.dev/v1alpha1, kind: {{ . }}}
  {{- end }}
  matchConstraints:
    resourceRules:
    - {apiGroups: [tekton.dev], apiVersions: ["*"], operations: [CREATE], resources: [{{ .resources }}]}
    namespaceSelector: {{ include "usher.namespaceSelector" (dict "root" .root "rule" .rule) }}
    objectSelector: {{ toJson .objectSelector }}
  matchConditions:
  - name: task-at-a-gate
    expression: |- {{- .when | nindent 6 }}
  {{- with .matchConditions }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  validations:
  # Tekton retries a 403.
  - reason: Forbidden
    message: {{ .message | quote }}
    expression: |- {{- .allows | nindent 6 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
  {{- if .paramKind }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  {{- end }}
{{- end }}

{{/* The policies for both kinds of control. Takes what usher.gatePolicy does, with selects (CEL) in place of allows. */}}
{{- define "usher.gatePoliciesOfControls" }}
{{- $inNamespace := include "usher.cel.selects" (list "params.spec.?namespaceSelector" "dyn(namespaceObject).metadata.?labels[?KEY]") }}
{{- include "usher.gatePolicy" (merge (dict "name" (print .name "-controls") "paramKind" "ConcurrencyControl"
  "allows" (printf "!(%s)" .selects)) .) }}
{{- include "usher.gatePolicy" (merge (dict "name" (print .name "-cluster-controls") "paramKind" "ClusterConcurrencyControl"
  "allows" (printf "!(%s\n&& %s)" .selects $inNamespace)) .) }}
{{- end }}
