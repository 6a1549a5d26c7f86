# Releases start before pushes, and pushes before pull requests. A run's own priority annotation counts for nothing here.
apiVersion: tekton.dev/v1alpha1
kind: ClusterConcurrencyControl
metadata:
  name: priority-by-event
spec:
  namespaceSelector:
    matchLabels: {example.com/tier: shared}
  scope: Cluster
  strategy: Queue
  limit: 100
  queue:
    order: Priority
    priority: |-
      labels[?'example.com/kind'].orValue('') == 'release' ? 1000 :
      labels[?'pipelinesascode.tekton.dev/event-type'].orValue('') == 'push' ? 100 : 0
