{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- merge (include "usher.metadata" (list $ "usher") | fromYaml) (dict "labels" .labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "usher.selector" "metrics" | nindent 6 }}
  endpoints:
  - {port: metrics, interval: {{ .interval }}}
{{- end }}
{{- end }}
{{- with .Values.metrics.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- merge (include "usher.metadata" (list $ "usher") | fromYaml) (dict "labels" .labels) | toYaml | nindent 2 }}
spec: {{- include "usher.alerts" $ | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.metrics.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- merge (include "usher.metadata" (list $ "usher-dashboard") | fromYaml) (dict "labels" .labels) | toYaml | nindent 2 }}
data:
  usher.json: | {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
