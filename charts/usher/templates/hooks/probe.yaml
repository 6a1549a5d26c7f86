# Ready pods do not yet mean that the API server trusts and reaches them.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "usher.metadata" (list . "usher-probe") | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: {{ include "usher.hookDeadline" . }}
  ttlSecondsAfterFinished: 3600
  template: {{- include "usher.hookPodTemplate" (dict "root" . "account" "usher-probe" "args" (list "hook" "probe" "-n" .Release.Namespace)) | nindent 4 }}
