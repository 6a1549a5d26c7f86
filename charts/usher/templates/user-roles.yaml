{{- if ne .Values.concurrency.mode "Disabled" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-view
  labels:
    {{- include "usher.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- {apiGroups: [tekton.dev], resources: [concurrencycontrols, clusterconcurrencycontrols], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-edit
  labels:
    {{- include "usher.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- {apiGroups: [tekton.dev], resources: [concurrencycontrols], verbs: [create, update, patch, delete, deletecollection]}
---
# Not aggregated: it also gets a run past a cluster control.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-bypass
  labels: {{- include "usher.labels" . | nindent 4 }}
rules:
- {apiGroups: [tekton.dev], resources: [concurrencycontrols], verbs: [bypass]}
---
# Not aggregated: rules are programs, which usher runs for the whole cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-write-rules
  labels: {{- include "usher.labels" . | nindent 4 }}
rules:
- {apiGroups: [tekton.dev], resources: [concurrencycontrols], verbs: [write-rules]}
{{- end }}
