apiVersion: v1
kind: Pod
metadata:
  name: usher-test
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.hookPodLabels" . | nindent 4 }}
  {{- $hook := dict
    "helm.sh/hook" "test"
    "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded"
    "helm.sh/hook-output-log-policy" "hook-succeeded,hook-failed" }}
  annotations: {{- merge $hook (include "usher.hookPodAnnotations" . | fromYaml) | toYaml | nindent 4 }}
spec: {{- include "usher.hookPodSpec" (dict "root" . "account" "usher-probe" "args" (list "hook" "test" "-n" .Release.Namespace)) | nindent 2 }}
