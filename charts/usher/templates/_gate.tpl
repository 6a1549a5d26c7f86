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

{{/* Takes a list of an optional label selector and an object. */}}
{{- define "usher.cel.selects" -}}
{{- $selector := first . }}{{ $labels := printf "%s.metadata.?labels" (last .) -}}
{{ $selector }}.?matchLabels.orValue({}).all(k, {{ $labels }}[?k] == {{ $selector }}.?matchLabels[?k])
&& {{ $selector }}.?matchExpressions.orValue([]).all(e, (e.operator in ['In', 'Exists'])
  == ({{ $labels }}[?e.key].hasValue() && (e.operator in ['Exists', 'DoesNotExist'] || {{ $labels }}[?e.key].value() in e.values)))
{{- end }}

{{/* A policy and its binding. Takes root, name, when and allows (both CEL), and optionally paramKind. */}}
{{- define "usher.gatePolicy" }}
{{- $metadata := omit (include "usher.metadata" (list .root .name) | fromYaml) "namespace" }}
{{- $_ := set $metadata.labels "app.kubernetes.io/component" "gate" }}
{{- $rule := .root.Values.webhook.rules.pipelineRuns }}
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
    - {apiGroups: [tekton.dev], apiVersions: ["*"], operations: [CREATE], resources: [taskruns, customruns, runs, pipelineruns]}
    namespaceSelector: {{ include "usher.namespaceSelector" (dict "root" .root "rule" $rule) }}
    {{- $objects := deepCopy (ternary ($rule.objectSelector | default dict) dict (hasKey . "paramKind")) }}
    {{- $isChild := dict "key" "tekton.dev/pipelineTask" "operator" "Exists" }}
    objectSelector: {{ set $objects "matchExpressions" (append ($objects.matchExpressions | default list) $isChild) | toJson }}
  matchConditions:
  - name: task-at-a-gate
    expression: |- {{- printf "%s\n&& %s\n&& !%s" (include "usher.cel.byTekton" .root) .when (include "usher.cel.isLaterShard" .root) | nindent 6 }}
  validations:
  # Tekton retries a 403.
  - reason: Forbidden
    message: usher holds this task's PipelineRun until it has a slot. "usher queue" says what it waits for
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
