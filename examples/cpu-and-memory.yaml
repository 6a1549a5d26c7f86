# Start as many runs as 64 CPUs and 256Gi can hold at their peaks. Usher works those out from the pipelines' pods.
apiVersion: tekton.dev/v1alpha1
kind: ClusterConcurrencyControl
metadata:
  name: compute
spec:
  namespaceSelector:
    matchLabels: {example.com/tier: shared}
  scope: Cluster
  strategy: Queue
  capacity: {cpu: 64, memory: 256Gi}
  requests: peak
  queue: {fairShare: {}}
