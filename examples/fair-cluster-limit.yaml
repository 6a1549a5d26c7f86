# The cluster runs 100 pipelines at once. One team alone may use all of them.
# When teams compete, each free slot goes to the team that has the fewest, and payments gets three times as many as another.
apiVersion: tekton.dev/v1alpha1
kind: ClusterConcurrencyControl
metadata:
  name: fair-cluster-limit
spec:
  namespaceSelector:
    matchLabels: {example.com/tier: shared}
  scope: Cluster
  strategy: Queue
  limit: 100
  queue:
    fairShare:
      # A namespace without this label is a share of its own.
      namespaceLabel: example.com/team
      weights: {payments: 3}
