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

{{/* Takes a memory limit, and gives three quarters of it in bytes. Go's limit is soft, and leaves out the program itself and the sockets' buffers. */}}
{{- define "usher.goMemoryLimit" -}}
{{- $quantity := toString . }}
{{- $unit := regexFind "[A-Za-z]*$" $quantity }}
{{- $units := dict "" 1 "m" 0.001 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $factor := get $units $unit | default nil | required (printf "resources.limits.memory is %q, whose unit must be one of k, M, G, T, Ki, Mi, Gi and Ti" $quantity) }}
{{- mulf (trimSuffix $unit $quantity) $factor 0.75 | int64 }}
{{- end }}

{{/* The labels and annotations of a hook's pod. Usher's own bring it under the NetworkPolicy. After --reuse-values, .Values.hooks may be missing. */}}
{{- define "usher.hookPodLabels" -}}
{{- $own := merge (include "usher.selector" "hook" | fromYaml) (include "usher.labels" . | fromYaml) }}
{{- merge $own ((.Values.hooks).podLabels | default dict) | toYaml }}
{{- end }}

{{- define "usher.hookPodAnnotations" -}}
{{- (.Values.hooks).podAnnotations | default dict | toYaml }}
{{- end }}

{{- define "usher.hookDeadline" -}}
{{- (.Values.hooks).deadlineSeconds | default 300 }}
{{- end }}

{{/* A hook Job's pod template. Takes what usher.hookPodSpec does. */}}
{{- define "usher.hookPodTemplate" -}}
metadata:
  labels: {{- include "usher.hookPodLabels" .root | nindent 4 }}
  annotations: {{- include "usher.hookPodAnnotations" .root | nindent 4 }}
spec: {{- include "usher.hookPodSpec" . | nindent 2 }}
{{- end }}

{{/* "true" where Helm prints a hook's log. An older one would delete the only record of it with the hook. */}}
{{- define "usher.helmPrintsHookLogs" -}}
{{- if semverCompare ">=3.18.0-0" .Capabilities.HelmVersion.Version }}true{{ end }}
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
