# One queue in place of a ClusterQueue, its WorkloadPriorityClasses and tekton-kueue's CEL. See docs/migrating.md.
# It starts in Audit, beside Kueue.
apiVersion: tekton.dev/v1alpha1
kind: ClusterConcurrencyControl
metadata:
  name: pipelines
spec:
  namespaceSelector:
    matchLabels: {example.com/tier: shared}
  scope: Cluster
  strategy: Queue
  mode: Audit
  selector:
    matchExpressions:
    # A release run creates these and waits for them. In the same queue, they could wait for its slot for ever.
    - {key: example.com/kind, operator: NotIn, values: [signing]}
  limit: 300
  capacity: {linux-arm64: 160, linux-ppc64le: 64, linux-s390x: 56}
  requests: |-
    params[?'build-platforms'].orValue([]).transformMapEntry(i, platform, {platform.replace('/', '-'): 1})
  queue:
    order: Priority
    priority: |-
      labels[?'example.com/kind'].orValue('') == 'release' ? 1000 :
      namespaceName == 'dependency-updates' ? 100 :
      {'push': 800, 'incoming': 800, 'pull_request': 600, 'retest-comment': 600}
      [?labels[?'pipelinesascode.tekton.dev/event-type'].orValue('')].orValue(400)
    fairShare: {}
    waitForQuota: true
