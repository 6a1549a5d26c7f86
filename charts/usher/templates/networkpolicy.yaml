{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "usher.metadata" (list $ "usher") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: usher}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
  {{- range $port, $from := dict "https" .webhookFrom "metrics" .metricsFrom }}
  - ports: [{port: {{ $port }}, protocol: TCP}]
    {{- with $from }}
    from: {{ toJson . }}
    {{- end }}
  {{- end }}
  {{- with .egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
