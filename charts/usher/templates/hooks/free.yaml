{{- /* Frees held runs when nothing will be left to start them. It needs no other usher pod, and its permissions last only while it runs. */}}
{{- $free := list "hook" "free" "--namespace" .Release.Namespace "--held" .Values.concurrency.onUninstall }}
{{- /* The uninstall has an account to itself: Argo CD v3.3.0 knows a pre-delete hook only where the annotation is that one word. */}}
{{- $accounts := dict "usher-hooks" (dict "pre-delete" (concat $free (list "--stop-holding" "--remove-controller" "--why" "helm uninstall"))) }}
{{- if eq .Values.concurrency.mode "Disabled" }}
{{- $_ := set $accounts "usher-upgrade-hooks" (dict
  "post-upgrade" (concat $free (list "--why" "helm upgrade, which disabled concurrency"))
  "post-rollback" (concat $free (list "--why" "helm rollback, which disabled concurrency"))) }}
{{- end }}
{{- $rules := list
  "- {apiGroups: [tekton.dev], resources: [pipelineruns, taskruns], verbs: [get, list, patch]}"
  "- {apiGroups: [tekton.dev], resources: [concurrencycontrols, clusterconcurrencycontrols], verbs: [list]}"
  "- {apiGroups: [tekton.dev], resources: [pipelineruns/status, concurrencycontrols/status, clusterconcurrencycontrols/status], verbs: [patch]}"
  "- {apiGroups: [''], resources: [events], verbs: [create]}"
  "- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [webhook.usher.tekton.dev], verbs: [get, update]}"
  "- {apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicybindings], resourceNames: [usher-gate-controls, usher-gate-cluster-controls, usher-task-gate-controls, usher-task-gate-cluster-controls], verbs: [delete]}"
  "- {apiGroups: [''], resources: [namespaces], verbs: [get]}"
  | join "\n" }}
{{- $namespaceRules := list
  "- {apiGroups: [batch], resources: [jobs], resourceNames: [usher-free-pre-delete, usher-free-post-upgrade, usher-free-post-rollback], verbs: [get]}"
  "- {apiGroups: [''], resources: [configmaps], resourceNames: [usher-revision], verbs: [get, delete]}"
  "- {apiGroups: [apps], resources: [deployments], resourceNames: [usher-controller], verbs: [get, delete]}"
  "- {apiGroups: [apps], resources: [deployments], resourceNames: [usher-webhook], verbs: [get]}"
  "- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [usher-controller], verbs: [delete]}"
  | join "\n" }}

{{- range $account, $jobs := $accounts }}
{{- $annotations := dict "helm.sh/hook" (keys $jobs | sortAlpha | join ",") "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "usher.metadata" (list $ $account) | nindent 2 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
{{- include "usher.grant" (dict "root" $ "kind" "ClusterRole" "name" $account "annotations" $annotations "rules" $rules) }}
{{- include "usher.grant" (dict "root" $ "kind" "Role" "name" $account "annotations" $annotations "rules" $namespaceRules) }}
{{- range $phase, $args := $jobs }}
{{- $name := print "usher-free-" $phase }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "usher.metadata" (list $ $name) | nindent 2 }}
  annotations:
    helm.sh/hook: {{ $phase }}
    {{- /* Its log lists the runs that it could not free. Unless Helm prints that, the Job stays until its time to live ends. */}}
    helm.sh/hook-delete-policy: before-hook-creation{{ if include "usher.helmPrintsHookLogs" $ }},hook-succeeded{{ end }}
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 2
  activeDeadlineSeconds: {{ include "usher.hookDeadline" $ }}
  ttlSecondsAfterFinished: 3600
  template: {{- include "usher.hookPodTemplate" (dict "root" $ "account" $account "args" (concat $args (list "--job" $name))) | nindent 4 }}
{{- end }}
{{- end }}
