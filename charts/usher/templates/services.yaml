apiVersion: v1
kind: Service
metadata: {{- include "usher.metadata" (list . "usher-webhook") | nindent 2 }}
spec:
  selector: {{- include "usher.selector" "webhook" | nindent 4 }}
  ports:
  - {name: https, port: {{ .Values.webhook.servicePort }}, targetPort: https, protocol: TCP}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "usher.metadata" (list . "usher-metrics") | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: usher
  ports:
  - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics, protocol: TCP}
