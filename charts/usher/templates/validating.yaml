apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "usher.webhookMetadata" . | nindent 2 }}
webhooks:
{{- include "usher.withIdleWebhooks" (list . (include "usher.validatingWebhooks" .) (list
  "controls" "stamps.pipelineruns" "strict-stamps.pipelineruns" "cleanup.pipelineruns"
  "stamps.taskruns" "strict-stamps.taskruns" "cleanup.taskruns")) }}

{{- define "usher.validatingWebhooks" }}
{{- $tektons := include "usher.cel.tektons" . }}
{{- $new := include "usher.cel.status" "object" }}
{{- if ne .Values.concurrency.mode "Disabled" }}
{{- /* A bad control that gets past this governs nothing, and its status says why. */}}
{{- include "usher.webhook" (dict "root" . "name" "controls" "path" "/validate/controls" "versions" "v1alpha1" "failurePolicy" "Ignore"
  "resources" "concurrencycontrols, clusterconcurrencycontrols" "operations" "CREATE, UPDATE"
  "when" "request.operation == 'CREATE' || object.?spec != oldObject.?spec") }}
{{- end }}

{{- range $key, $resource := dict "pipelineRuns" "pipelineruns" "taskRuns" "taskruns" }}
{{- $rule := get $.Values.webhook.rules $key }}
{{- $runs := dict "root" $ "rule" $rule "resources" $resource }}
{{- if and $rule.enabled (eq $.Values.concurrency.mode "Enforce") }}
{{- /* The API server checks the bypass verb itself, so that it works with no usher pod alive. It comes last, as it is the dearest. */}}
{{- $tampers := list
  $tektons
  (printf "!(%s)" (include "usher.cel.byUsher" $))
  (printf "request.userInfo.username != 'system:serviceaccount:%s:%s'" $.Values.tekton.namespace $.Values.tekton.serviceAccount)
  (printf "!%s" (include "usher.cel.startsUserPending" $))
  (printf "(%s == '' && %s\n|| %s)" $new (include "usher.cel.movesHeld" $) (include "usher.cel.changesStamps" $))
  "!authorizer.group('tekton.dev').resource('concurrencycontrols').namespace(request.namespace).check('bypass').allowed()"
  | join "\n&& " }}
{{- $stamps := merge (dict "path" "/validate/runs/stamps" "operations" "UPDATE") $runs }}
{{- include "usher.webhook" (merge (dict "name" (print "stamps." $resource) "when" $tampers "strict" "NotIn") $stamps) }}
{{- include "usher.webhook" (merge (dict "name" (print "strict-stamps." $resource) "when" $tampers "strict" "In" "failurePolicy" "Fail") $stamps) }}
{{- end }}
{{- if and $rule.enabled (ne $.Values.volumes.mode "Disabled") }}
{{- $asks := list
  $tektons
  "!object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'PipelineRun' && o.?controller.orValue(false))"
  "(object.metadata.?annotations.orValue({}).exists(k, k.startsWith('usher.tekton.dev/pvc-'))\n|| object.?spec.?workspaces.orValue([]).exists(w, has(w.volumeClaimTemplate)))"
  | join "\n&& " }}
{{- include "usher.webhook" (merge (dict "name" (print "cleanup." $resource) "path" "/validate/runs/cleanup" "operations" "CREATE" "when" $asks) $runs) }}
{{- end }}
{{- end }}
{{- end }}
