# The payments team runs at most five pipelines at once, over all its namespaces.
# Make one control for each team. It goes by the namespaces' labels, which tenants cannot choose as they can a run's.
apiVersion: tekton.dev/v1alpha1
kind: ClusterConcurrencyControl
metadata:
  name: team-payments
spec:
  namespaceSelector:
    matchLabels: {example.com/team: payments}
  scope: Cluster
  strategy: Queue
  limit: 5
