{{- /* Frees held runs when nothing will be left to start them. It needs no other usher pod, and its permissions last only while it runs. */}}
{{- $args := list "hook" "free" "--held" .Values.concurrency.onUninstall }}
{{- $jobs := dict "pre-delete" (concat $args (list "--stop-holding" "--why" "helm uninstall")) }}
{{- if eq .Values.concurrency.mode "Disabled" }}
{{- range list "upgrade" "rollback" }}
{{- $_ := set $jobs (print "post-" .) (concat $args (list "--why" (printf "helm %s, which disabled concurrency" .))) }}
{{- end }}
{{- end }}
{{- $annotations := dict "helm.sh/hook" (keys $jobs | sortAlpha | join ",") "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "usher.metadata" (list . "usher-hooks") | nindent 2 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
{{- $rules := list
  "- {apiGroups: [tekton.dev], resources: [pipelineruns, taskruns], verbs: [get, list, patch]}"
  "- {apiGroups: [''], resources: [events], verbs: [create]}"
  "- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [webhook.usher.tekton.dev], verbs: [get, update]}"
  | join "\n" }}
{{- include "usher.grant" (dict "root" . "kind" "ClusterRole" "name" "usher-hooks" "annotations" $annotations "rules" $rules) }}
{{- range $phase, $args := $jobs }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "usher.metadata" (list $ (print "usher-free-" $phase)) | nindent 2 }}
  annotations:
    helm.sh/hook: {{ $phase }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 3600
  template:
    spec: {{- include "usher.hookPodSpec" (dict "root" $ "account" "usher-hooks" "args" $args) | nindent 6 }}
{{- end }}
