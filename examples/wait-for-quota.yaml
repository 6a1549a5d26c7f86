# A run whose namespace has no quota left for its claims stays in the queue, and leaves its slot to the other teams.
apiVersion: tekton.dev/v1alpha1
kind: ClusterConcurrencyControl
metadata:
  name: wait-for-quota
spec:
  namespaceSelector:
    matchLabels: {example.com/tier: shared}
  scope: Cluster
  strategy: Queue
  limit: 100
  queue:
    waitForQuota: true
---
# Each team's namespace needs cleanup. Without it, the claims of finished runs fill the quota, and new runs wait for ever.
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels: {example.com/tier: shared}
  annotations: {usher.tekton.dev/pvc-cleanup: OnCompletion}
