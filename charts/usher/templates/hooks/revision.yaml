# Helm creates this anew whenever it starts on another revision, with no pod and no image. A hook's Job that is older knows that it is left over.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "usher.metadata" (list . "usher-revision") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation
