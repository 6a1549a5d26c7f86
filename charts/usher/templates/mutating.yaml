apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "usher.webhookMetadata" . | nindent 2 }}
webhooks:
{{- include "usher.withIdleWebhooks" (list . (include "usher.mutatingWebhooks" .) (list
  "arrival.pipelineruns" "strict-arrival.pipelineruns" "update.pipelineruns" "affinity.pipelineruns"
  "arrival.taskruns" "strict-arrival.taskruns" "update.taskruns" "affinity.taskruns"
  "own-writes" "retry.resolutionrequests" "duplicate.resolutionrequests")) }}

{{- define "usher.mutatingWebhooks" }}
{{- $base := dict "root" . "mutating" true }}
{{- $holds := eq .Values.concurrency.mode "Enforce" }}
{{- $tektons := include "usher.cel.tektons" . }}
{{- $startsUserPending := include "usher.cel.startsUserPending" . }}
{{- $byUsher := include "usher.cel.byUsher" . }}
{{- /* Only dry runs with the probe's label. It fails closed, so that the probe learns the cause. */}}
{{- include "usher.webhook" (merge (dict "name" "probe" "path" "/mutate/probe" "resources" "pipelineruns" "operations" "CREATE" "failurePolicy" "Fail"
  "when" "request.dryRun") $base) }}
  objectSelector:
    matchLabels: {usher.tekton.dev/probe: "true"}

{{- $isLaterShard := printf "%s && %s" (include "usher.cel.byTekton" .) (include "usher.cel.isLaterShard" .) }}
{{- range $key, $resource := dict "pipelineRuns" "pipelineruns" "taskRuns" "taskruns" }}
{{- $rule := get $.Values.webhook.rules $key }}
{{- $runs := dict "root" $ "mutating" true "rule" $rule "resources" $resource }}
{{- if and $rule.enabled $holds }}
{{- /* An uninstall finds the three that hold runs by their names. */}}
{{- /* Tekton tries a task again and again at a closed gate, and must not wait each time for a webhook that hangs. */}}
{{- $isRefusedAnyway := printf "%s && %s" (include "usher.cel.byTekton" $) (include "usher.cel.gateIsClosed" $) }}
{{- $arrives := printf "%s && (request.operation == 'CREATE' ? !(%s)\n&& !(%s)\n: %s)" $tektons $isRefusedAnyway $isLaterShard $startsUserPending }}
{{- include "usher.webhook" (merge (dict "name" (print "arrival." $resource) "path" "/mutate/runs" "operations" "CREATE, UPDATE" "when" $arrives
  "strict" "NotIn") $runs) }}
{{- include "usher.webhook" (merge (dict "name" (print "strict-arrival." $resource) "path" "/mutate/runs/strict" "operations" "CREATE, UPDATE" "when" $arrives
  "strict" "In" "failurePolicy" "Fail") $runs) }}
{{- /*
A refusal of a later shard would cut its matrix short, so those always fail open.
This takes the entry that is otherwise idle, since under cert-manager a rollback could not remove a new one.
*/}}
{{- include "usher.webhook" (merge (dict "name" (print "affinity." $resource) "path" "/mutate/runs" "operations" "CREATE" "failurePolicy" "Ignore"
  "when" (printf "%s && %s" $tektons $isLaterShard)) $runs) }}
{{- $updates := printf "%s && !(%s) && !%s\n&& (%s\n|| %s\n|| %s\n|| %s\n|| %s\n|| %s)\n&& !%s" $tektons $byUsher $startsUserPending
  (include "usher.cel.movesHeld" .) (include "usher.cel.cancelsUnstarted" .) (include "usher.cel.changesStamps" .)
  (include "usher.cel.withdrawsCancel" .) (include "usher.cel.forgesCancelRequest" .) (include "usher.cel.setsPlaceholderName" .) (include "usher.cel.byHand" .) }}
{{- $updated := $resource }}
{{- if eq $resource "pipelineruns" }}
{{- /* The status has no entry of its own, since under cert-manager a rollback could not remove one. */}}
{{- $updated = "pipelineruns, pipelineruns/status" }}
{{- $updates = printf "has(request.subResource) && request.subResource == 'status' ? %s\n: %s" (include "usher.cel.dropsMark" .) $updates }}
{{- end }}
{{- /* Cancels come this way, so it always fails open. */}}
{{- include "usher.webhook" (merge (dict "name" (print "update." $resource) "path" "/mutate/runs/update" "operations" "UPDATE" "failurePolicy" "Ignore"
  "resources" $updated "when" $updates) $runs) }}
{{- else if and $rule.enabled (eq $.Values.affinity.mode "Enforce") }}
{{- /* Any TaskRun may have the name of one that was just deleted. */}}
{{- $when := ternary $tektons (printf "%s && size(object.?spec.?workspaces.orValue([])) > 0" $tektons) (eq $resource "taskruns") }}
{{- /* Rather than have a later shard refused, the controller repairs it. */}}
{{- if eq $rule.failurePolicy "Fail" }}{{ $when = printf "%s\n&& !(%s)" $when $isLaterShard }}{{ end }}
{{- include "usher.webhook" (merge (dict "name" (print "affinity." $resource) "path" "/mutate/runs/affinity" "operations" "CREATE"
  "when" $when) $runs) }}
{{- end }}
{{- end }}

{{- /*
Those of usher's own writes that changed defaults would block. A namespace that was just excluded still has runs to release.
Two calls that hang must end inside the controller's deadline for a write, leader.WriteTimeout.
*/}}
{{- if or (ne .Values.concurrency.mode "Disabled") (eq .Values.affinity.mode "Enforce") }}
{{- include "usher.webhook" (merge (dict "name" "own-writes" "path" "/mutate/runs/own" "resources" "pipelineruns, taskruns" "operations" "UPDATE"
  "failurePolicy" "Ignore" "timeoutSeconds" 2 "when" (printf "%s\n&& %s" $byUsher (include "usher.cel.changesSpec" .))) $base) }}
{{- end }}

{{- $rule := .Values.webhook.rules.resolutionRequests }}
{{- if and $rule.enabled (eq .Values.resolution.mode "Enforce") }}
{{- $requests := dict "root" . "mutating" true "rule" $rule "group" "resolution.tekton.dev" "versions" "v1beta1" }}
{{- include "usher.webhook" (merge (dict "name" "retry.resolutionrequests" "path" "/mutate/resolutionrequests/status" "resources" "resolutionrequests/status" "operations" "UPDATE"
  "when" (printf "%s\n&& !%s\n&& !(%s)\n|| %s\n|| %s" (include "usher.cel.failed" "object") (include "usher.cel.failed" "oldObject") $byUsher
  (include "usher.cel.deferred" .) (include "usher.cel.changesRecord" .))) $requests) }}
{{- if ne .Values.resolution.absorbDuplicates "Never" }}
{{- include "usher.webhook" (merge (dict "name" "duplicate.resolutionrequests" "path" "/mutate/resolutionrequests" "resources" "resolutionrequests" "operations" "CREATE"
  "failurePolicy" "Ignore" "when" (printf "has(object.metadata.ownerReferences) && !(%s)" $byUsher)) $requests) }}
{{- end }}
{{- end }}
{{- end }}
