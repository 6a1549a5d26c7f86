# Releases start before pushes, and pushes before pull requests. A run's own priority annotation counts for nothing here.
# A /retest has an event-type of its own, so it ranks as a pull request even on a pushed commit. GitLab's tags have Tag_Push.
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
      labels[?'pipelinesascode.tekton.dev/event-type'].orValue('') in ['push', 'incoming'] ? 100 : 0
