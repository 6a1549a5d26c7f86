{{- if .Values.priorityAndFairness.enabled }}
{{- /*
All service accounts share one priority level. Tekton's creates keep their seats there while
they wait for the webhook, so a live read of the webhook's that queued behind them would deadlock.
*/}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: usher-webhook
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 50}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: usher-webhook
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: usher-webhook}
  matchingPrecedence: 1000
  distinguisherMethod: {type: ByNamespace}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {namespace: {{ .Release.Namespace }}, name: usher-webhook}}
    resourceRules:
    - {apiGroups: ["*"], resources: ["*"], verbs: [get, list], clusterScope: true, namespaces: ["*"]}
---
{{- /* A busy cluster must not cost the leader its lease. */}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: usher-leader-election
  labels: {{- include "usher.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {namespace: {{ .Release.Namespace }}, name: usher-controller}}
    resourceRules:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: [{{ .Release.Namespace }}]}
{{- end }}
