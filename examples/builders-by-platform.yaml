# There are 20 arm64 builders and 4 s390x builders. A run takes one for each entry in its list parameter build-platforms.
# A platform that is not named here, such as linux/x86_64, is unlimited.
apiVersion: tekton.dev/v1alpha1
kind: ClusterConcurrencyControl
metadata:
  name: builders-by-platform
spec:
  namespaceSelector:
    matchLabels: {example.com/tier: shared}
  scope: Cluster
  strategy: Queue
  capacity: {linux/arm64: 20, linux/s390x: 4}
  requests: |-
    params[?'build-platforms'].orValue([])
