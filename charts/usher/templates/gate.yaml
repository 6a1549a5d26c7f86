{{- /*
The gate holds a PipelineRun that has started and so cannot be made Pending: the API server refuses its tasks, and Tekton tries again.
It needs no usher pod. internal/run/gate.go describes the annotation, which each task inherits from its run.
*/}}
{{- $rule := .Values.webhook.rules.pipelineRuns }}
{{- $byTekton := include "usher.cel.byTekton" . }}
{{- $isLaterShard := include "usher.cel.isLaterShard" . }}
{{- $isChild := dict "key" "tekton.dev/pipelineTask" "operator" "Exists" }}
{{- $gate := dict "root" . "name" "usher-gate" "rule" $rule "resources" "taskruns, customruns, runs, pipelineruns"
  "message" `usher holds this task's PipelineRun until it has a slot. "usher queue" says what it waits for` }}
{{- if and (eq .Values.concurrency.mode "Enforce") $rule.enabled }}
{{- include "usher.gatePolicy" (merge (dict "objectSelector" (dict "matchExpressions" (list $isChild)) "allows" "false"
  "when" (printf "%s\n&& %s\n&& !%s" $byTekton (include "usher.cel.gateIsClosed" .) $isLaterShard)) $gate) }}
{{- end }}

{{- if eq (include "usher.gatesMissedRuns" .) "true" }}
{{- $queues := "params.spec.?strategy.orValue('') == 'Queue' && params.spec.?mode.orValue('') != 'Audit'" }}
{{- $children := deepCopy ($rule.objectSelector | default dict) }}
{{- $_ := set $children "matchExpressions" (append ($children.matchExpressions | default list) $isChild) }}
{{- /* The same as Control.Gates, and Tekton has given the task its run's labels. */}}
{{- include "usher.gatePoliciesOfControls" (merge (dict "objectSelector" $children
  "when" (printf "%s\n&& !%s\n&& !%s" $byTekton (include "usher.cel.gateIsOpen" .) $isLaterShard)
  "selects" (printf "%s && params.spec.?runKind.orValue('') != 'TaskRun'\n&& %s" $queues
    (include "usher.cel.selects" (list "params.spec.?selector" "object.metadata.?labels[?KEY]")))) $gate) }}

{{- /*
A TaskRun cannot wait once it is stored. So under a lock, as Control.GatesTasks knows one, its create is refused until the webhook has seen it.
These policies judge the very request that the webhook's rule does, so they take the admin's matchConditions too.
*/}}
{{- with .Values.webhook.rules.taskRuns }}
{{- if .enabled }}
{{- $taskName := "dyn(object).spec.?taskRef.?name" }}
{{- $label := printf "(KEY == 'tekton.dev/task' && %s.hasValue() ? %s : dyn(object).metadata.?labels[?KEY])" $taskName $taskName }}
{{- include "usher.gatePoliciesOfControls" (dict "root" $ "name" "usher-task-gate" "rule" . "resources" "taskruns"
  "objectSelector" (.objectSelector | default dict) "matchConditions" .matchConditions
  "message" "a concurrency control locks this TaskRun, and usher's webhook has not seen it. Try again once that answers, as Tekton does"
  "when" (printf "%s\n&& !%s\n&& !(%s && %s)" (include "usher.cel.tektons" $) (include "usher.cel.taskWasSeen" $) $byTekton $isLaterShard)
  "selects" (printf "%s && params.spec.?runKind.orValue('') == 'TaskRun'\n&& %s\n&& %s" $queues
    "(params.spec.?slotPer.orValue('') == 'PipelineRun' || has(params.spec.slots) || has(params.spec.pauses))"
    (include "usher.cel.selects" (list "params.spec.?selector" $label)))) }}
{{- end }}
{{- end }}
{{- end }}
