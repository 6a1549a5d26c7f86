{{- /* Two Deployments of one image, so that a lost lease never stops admission. */}}
{{- range $name := list "webhook" "controller" }}
{{- $values := get $.Values $name }}
{{- $isWebhook := eq $name "webhook" }}
{{- if and $values.hostNetwork (eq (int $values.port) 10250) }}
{{- fail "webhook.hostNetwork needs another webhook.port: the kubelet has 10250" }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "usher.metadata" (list $ (print "usher-" $name)) | nindent 2 }}
    app.kubernetes.io/component: {{ $name }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    {{- /* On the host network, a surge pod may find no node with its port free. */}}
    rollingUpdate: {{ if $values.hostNetwork }}{maxSurge: 0, maxUnavailable: 1}{{ else }}{maxSurge: 1, maxUnavailable: 0}{{ end }}
  selector:
    matchLabels: {{- include "usher.selector" $name | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "usher.selector" $name | fromYaml) (include "usher.labels" $ | fromYaml) $values.podLabels | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: usher-{{ $name }}
      {{- include "usher.podSpec" (dict "root" $ "values" $values) | nindent 6 }}
      {{- if $isWebhook }}
      terminationGracePeriodSeconds: {{ add $values.drainSeconds 35 }}
      {{- end }}
      {{- if $values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      topologySpreadConstraints:
      {{- with $values.topologySpreadConstraints }}
      {{- toYaml . | nindent 6 }}
      {{- else }}
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels: {{- include "usher.selector" $name | nindent 12 }}
      {{- end }}
      containers:
      - name: {{ $name }}
        {{- include "usher.container" $ | nindent 8 }}
        args:
        - {{ $name }}
        {{- include "usher.args" $ | nindent 8 }}
        {{- if $isWebhook }}
        - --port={{ $values.port }}
        - --drain-delay={{ $values.drainSeconds }}s
        {{- else }}
        - --certificates={{ include "usher.certificateDuty" $ }}
        - --certificate-lifetime={{ $.Values.certificates.lifetime }}
        - --ca-lifetime={{ $.Values.certificates.caLifetime }}
        {{- if dig "byControl" "enabled" false $.Values.metrics }}
        - --max-control-series={{ dig "byControl" "maxSeries" 20000 $.Values.metrics | int }}
        {{- end }}
        {{- end }}
        env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        {{- with ($values.resources.limits).memory }}
        - name: GOMEMLIMIT
          value: {{ include "usher.goMemoryLimit" . | quote }}
        {{- end }}
        ports:
        - {name: metrics, containerPort: {{ $.Values.metrics.port }}, protocol: TCP}
        {{- if $isWebhook }}
        - {name: https, containerPort: {{ $values.port }}, protocol: TCP}
        {{- end }}
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6
        resources: {{- toYaml $values.resources | nindent 10 }}
---
# A bound on the unavailable pods never blocks a drain, even with one replica or a broken one.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "usher.metadata" (list $ (print "usher-" $name)) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "usher.selector" $name | nindent 6 }}
{{- end }}
