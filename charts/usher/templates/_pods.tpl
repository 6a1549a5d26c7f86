{{/* What every pod has. Takes root, and the component's values. No user ID is fixed, so that OpenShift can assign one. */}}
{{- define "usher.podSpec" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.values $field }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "usher.container" -}}
image: {{ include "usher.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A pod that runs one of usher's hook commands. Takes root, account and args. */}}
{{- define "usher.hookPodSpec" -}}
restartPolicy: Never
serviceAccountName: {{ .account }}
{{ include "usher.podSpec" (dict "root" .root "values" (omit .root.Values.controller "affinity")) }}
containers:
- name: usher
  args: {{ toJson .args }}
  resources: {{- toYaml .root.Values.controller.resources | nindent 4 }}
  {{- include "usher.container" .root | nindent 2 }}
{{- end }}
