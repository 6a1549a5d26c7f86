{{/* A role and its binding to the service account of the same name. Takes root, kind, name, rules, and optionally annotations. */}}
{{- define "usher.grant" -}}
{{- $metadata := include "usher.metadata" (list .root .name) | fromYaml }}
{{- if eq .kind "ClusterRole" }}{{ $metadata = omit $metadata "namespace" }}{{ end }}
{{- with .annotations }}{{ $_ := set $metadata "annotations" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- .rules | trim | nindent 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects:
- {kind: ServiceAccount, name: {{ .name }}, namespace: {{ .root.Release.Namespace }}}
{{- end }}

{{- define "usher.rules.shared" }}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
{{- /* Cluster-wide by name, since Tekton's namespace may not exist yet. */}}
- {apiGroups: [""], resources: [configmaps], resourceNames: [pipelines-info, feature-flags, tekton-feature-flags], verbs: [list, watch]}
{{- if ne .Values.concurrency.mode "Disabled" }}
- {apiGroups: [tekton.dev], resources: [concurrencycontrols, clusterconcurrencycontrols, pipelines, tasks], verbs: [get, list, watch]}
{{- end }}
{{- end }}

{{- define "usher.rules.webhook" }}
{{- include "usher.rules.shared" . }}
{{- if eq .Values.affinity.mode "Enforce" }}
{{- /* To see what a deleted run has left under a new task's names, and which claims a Pipeline's tasks bind. */}}
- {apiGroups: [""], resources: [pods], verbs: [get, list]}
- {apiGroups: [apps], resources: [statefulsets], verbs: [get]}
- {apiGroups: [tekton.dev], resources: [taskruns], verbs: [get, list]}
- {apiGroups: [tekton.dev], resources: [pipelines], verbs: [get]}
{{- end }}
{{- if eq .Values.concurrency.mode "Enforce" }}
{{- /* To count what an edit of a control would do. */}}
- {apiGroups: [tekton.dev], resources: [pipelineruns, taskruns], verbs: [get, list]}
- {apiGroups: [resolution.tekton.dev], resources: [resolutionrequests], verbs: [get, list]}
- {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
{{- end }}
{{- if and (eq .Values.resolution.mode "Enforce") (ne .Values.resolution.absorbDuplicates "Never") }}
- {apiGroups: [resolution.tekton.dev], resources: [resolutionrequests], verbs: [get]}
{{- end }}
{{- end }}

{{- define "usher.rules.controller" }}
{{- include "usher.rules.shared" . }}
- {apiGroups: [tekton.dev], resources: [pipelineruns, taskruns], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- if ne (include "usher.certificateDuty" .) "None" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [webhook.usher.tekton.dev]
  verbs: [list, watch, patch]
{{- end }}
{{- with .Values }}
{{- if ne .affinity.mode "Disabled" }}
# affinity
- {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch{{ if eq .affinity.mode "Enforce" }}, delete{{ end }}]}
- {apiGroups: [""], resources: [nodes, persistentvolumeclaims], verbs: [list, watch]}
- {apiGroups: [""], resources: [persistentvolumes], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [list]}
{{- end }}
{{- if eq .affinity.mode "Enforce" }}
- {apiGroups: [tekton.dev], resources: [taskruns], verbs: [patch]}
{{- if eq (include "usher.moveAssistants" $) "true" }}
{{- /* The admission policy usher-assistant-moves narrows this. */}}
- {apiGroups: [apps], resources: [statefulsets], verbs: [patch]}
{{- end }}
{{- end }}
{{- if ne .concurrency.mode "Disabled" }}
# concurrency; in Audit it still releases the runs that were held before
- {apiGroups: [tekton.dev], resources: [pipelineruns, pipelineruns/status, taskruns, concurrencycontrols/status, clusterconcurrencycontrols/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch{{ if eq .concurrency.mode "Enforce" }}, delete{{ end }}]}
- {apiGroups: [resolution.tekton.dev], resources: [resolutionrequests], verbs: [get, list, watch{{ if eq .concurrency.mode "Enforce" }}, create, delete{{ end }}]}
- {apiGroups: [""], resources: [limitranges], verbs: [list]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [config-defaults], verbs: [get]}
- {apiGroups: [""], resources: [resourcequotas, persistentvolumeclaims], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
{{- end }}
{{- if eq .concurrency.mode "Enforce" }}
{{- /* Where owner references are policed, as on OpenShift, making a request for a run takes this. */}}
- {apiGroups: [tekton.dev], resources: [pipelineruns/finalizers, taskruns/finalizers], verbs: [update]}
{{- end }}
{{- if ne .volumes.mode "Disabled" }}
# volumes
- {apiGroups: [""], resources: [pods], verbs: [list, watch{{ if eq .volumes.mode "Enforce" }}, delete{{ end }}]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch{{ if eq .volumes.mode "Enforce" }}, patch, delete{{ end }}]}
- {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch{{ if eq .volumes.mode "Enforce" }}, delete{{ end }}]}
{{- end }}
{{- if ne .resolution.mode "Disabled" }}
# resolution
- {apiGroups: [resolution.tekton.dev], resources: [resolutionrequests], verbs: [list, watch{{ if eq .resolution.mode "Enforce" }}, patch, delete{{ end }}]}
{{- end }}
{{- if eq .resolution.mode "Enforce" }}
- {apiGroups: [resolution.tekton.dev], resources: [resolutionrequests/status], verbs: [patch]}
{{- end }}
{{- end }}
{{- end }}

{{- define "usher.rules.webhook.namespace" }}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "usher.tlsSecret" . }}], verbs: [list, watch]}
{{- end }}

{{- define "usher.rules.controller.namespace" }}
{{- $duty := include "usher.certificateDuty" . }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [usher-controller], verbs: [get, update]}
{{- if ne $duty "None" }}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "usher.tlsSecret" . }}], verbs: [list, watch{{ if eq $duty "Issue" }}, update{{ end }}]}
{{- end }}
{{- if eq $duty "Issue" }}
{{- /* To make the Secret again if it is deleted. RBAC cannot limit a create by name. */}}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
{{- end }}
{{- end }}

{{/* For the hook that waits for admission, and for "helm test". It may create a run only in usher's own namespace. */}}
{{- define "usher.rules.probe.namespace" }}
- {apiGroups: [tekton.dev], resources: [pipelineruns], verbs: [create]}
- {apiGroups: [apps], resources: [deployments], verbs: [list]}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [services], resourceNames: [usher-webhook], verbs: [get]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [usher-controller], verbs: [get]}
{{- end }}

{{- define "usher.rules.probe" }}
- {apiGroups: [""], resources: [namespaces], verbs: [list]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [pipelines-info], verbs: [get]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [webhook.usher.tekton.dev]
  verbs: [get]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  resourceNames: [usher-gate, usher-gate-controls, usher-gate-cluster-controls, usher-task-gate-controls, usher-task-gate-cluster-controls]
  verbs: [get]
{{- end }}
