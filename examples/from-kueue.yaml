# One queue in place of a Konflux cluster's ClusterQueue, its priority classes and tekton-kueue's CEL. See docs/migrating.md.
# The rules are that installation's. A few platforms stand for its fifty. It starts in Audit, beside Kueue.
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
  limit: 380
  capacity:
    konflux-ci-dev-token: 280
    konflux-release: 100
    mintmaker: 150
    aws-ip: 250
    linux-amd64: 250
    linux-arm64: 250
    linux-ppc64le: 64
    linux-s390x: 72
  requests: |-
    // A run lists its platforms in a parameter. An older pipeline passes one to each build task.
    cel.bind(platforms, dyn([
        params[?'build-platforms'].orValue([]),
        tasks.map(t, t.params[?'PLATFORM'].orValue([])).filter(p, type(p) == string)
      ].flatten()),
    cel.bind(isManagedOrTenantRelease,
      labels[?'appstudio.openshift.io/service'].orValue('') == 'release' && (
        labels[?'pipelines.appstudio.openshift.io/type'].orValue('') == 'managed' ||
        labels[?'release.appstudio.openshift.io/namespace'].orValue('') == namespaceName),
    [
      platforms.map(p, p.replace('/', '-').replace('_', '-')),
      platforms.filter(p, !(p in ['linux/ppc64le', 'linux/s390x', 'linux/x86_64', 'local', 'localhost'])).map(p, 'aws-ip'),
      namespaceName == 'mintmaker' ? ['mintmaker'] : [],
      isManagedOrTenantRelease ? ['konflux-release'] : [],
      // A release waits for its internal runs. They take no token, so some of the limit is always left for them.
      'internal-services.appstudio.openshift.io/pipelinerun-uid' in labels ? [] : ['konflux-ci-dev-token']
    ]))
  queue:
    order: Priority
    priority: |-
      cel.bind(build, labels[?'pipelinesascode.tekton.dev/event-type'].orValue(''),
      cel.bind(test, labels[?'pac.test.appstudio.openshift.io/event-type'].orValue(''),
      cel.bind(beforeMerge, ['pull_request', 'Merge_Request', 'test-comment', 'retest-comment', 'retest-all-comment', 'ok-to-test-comment'],
      cel.bind(isRelease, labels[?'appstudio.openshift.io/service'].orValue('') == 'release',
        labels[?'build.appstudio.redhat.com/type'].orValue('') == 'nudge' ? 1100 :
        build == 'push' ? 700 :
        build in beforeMerge ? 500 :
        test == 'push' ? 800 :
        test in beforeMerge ? 600 :
        isRelease && labels[?'pipelines.appstudio.openshift.io/type'].orValue('') == 'managed' ? 1000 :
        isRelease && labels[?'release.appstudio.openshift.io/namespace'].orValue('') == namespaceName ? 900 :
        namespaceName == 'mintmaker' ? 300 :
        'internal-services.appstudio.openshift.io/pipelinerun-uid' in labels ? 1000 :
        400))))
