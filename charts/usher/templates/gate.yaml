{{- /*
The gate holds a PipelineRun that has started and so cannot be made Pending: the API server refuses its tasks, and Tekton tries again.
It needs no usher pod. internal/run/gate.go describes the annotation, which each task inherits from its run.
*/}}
{{- if and (eq .Values.concurrency.mode "Enforce") .Values.webhook.rules.pipelineRuns.enabled }}
{{- include "usher.gatePolicy" (dict "root" . "name" "usher-gate" "when" (include "usher.cel.gateIsClosed" .) "allows" "false") }}
{{- end }}

{{- if eq (include "usher.gatesMissedRuns" .) "true" }}
{{- $isUnseen := printf "!%s" (include "usher.cel.gateIsOpen" .) }}
{{- /* The same as Control.Gates, and Tekton has given the task its run's labels. */}}
{{- $selects := list
  "params.spec.?strategy.orValue('') == 'Queue' && params.spec.?mode.orValue('') != 'Audit' && params.spec.?runKind.orValue('') != 'TaskRun'"
  (include "usher.cel.selects" (list "params.spec.?selector" "object"))
  | join "\n&& " }}
{{- $selectsNamespace := include "usher.cel.selects" (list "params.spec.?namespaceSelector" "dyn(namespaceObject)") }}
{{- include "usher.gatePolicy" (dict "root" . "name" "usher-gate-controls" "paramKind" "ConcurrencyControl"
  "when" $isUnseen "allows" (printf "!(%s)" $selects)) }}
{{- include "usher.gatePolicy" (dict "root" . "name" "usher-gate-cluster-controls" "paramKind" "ClusterConcurrencyControl"
  "when" $isUnseen "allows" (printf "!(%s\n&& %s)" $selects $selectsNamespace)) }}
{{- end }}
