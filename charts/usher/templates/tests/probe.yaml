apiVersion: v1
kind: Pod
metadata:
  {{- include "usher.metadata" (list . "usher-test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec: {{- include "usher.hookPodSpec" (dict "root" . "account" "usher-probe" "args" (list "hook" "probe" "-n" .Release.Namespace "--timeout" "10s")) | nindent 2 }}
