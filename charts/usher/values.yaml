image:
  # Where you pushed the image with `make image`.
  repository: usher
  # Empty is the chart's appVersion.
  tag: ""
  # Takes the place of the tag.
  digest: ""
  # When the kubelet pulls the image.
  pullPolicy: IfNotPresent
  # Secrets to pull it with, each as `{name: ...}`.
  pullSecrets: []

tekton:
  # Namespace that Tekton Pipelines runs in. On OpenShift it is `openshift-pipelines`.
  namespace: tekton-pipelines
  # Service account of Tekton's controller, whose updates are never refused.
  serviceAccount: tekton-pipelines-controller

affinity:
  # `Enforce`, `Audit` (report in Events, change nothing) or `Disabled` (no RBAC and no webhook rules either).
  mode: Enforce
  # Move an affinity assistant when its waiting task cannot run on its node. If false, usher only reports such tasks, and may not patch StatefulSets.
  moveAssistants: true

concurrency:
  # `Enforce`, `Audit` or `Disabled`. Leaving `Enforce` frees the runs that are held.
  mode: Enforce
  # `Release` or `Cancel`: what becomes of held runs at `helm uninstall`, and when `mode` becomes `Disabled`.
  onUninstall: Release
  # Keep `Queue` controls on PipelineRuns in force while the webhook is down: the API server refuses a missed run's tasks until it has a slot. It is off while `webhook.rules.pipelineRuns` has `matchConditions`.
  gateMissedRuns: true

volumes:
  # `Enforce`, `Audit` or `Disabled`.
  mode: Enforce
  # `OnCompletion`, `OnSuccess` or `Never`, where neither the run nor its namespace says. Empty deletes only what Tekton promises to.
  cleanup: ""
  # How long after its run a claim is kept, where neither the run nor its namespace says.
  retention: 0s
  # Also delete claims that look leaked. Their run is gone, so nothing can prove where they came from.
  deleteOrphans: false

resolution:
  # `Enforce`, `Audit` or `Disabled`.
  mode: Enforce
  # How long a transient fault, such as a refused connection, is retried.
  budget: 10m
  # How long an ambiguous fault is retried. A mistyped URL looks the same, and fails this much later. What the namespace has fetched before gets `budget`.
  ambiguousBudget: 30s
  # The longest `fetch-timeout` in the ConfigMaps of Tekton's resolvers. Usher waits this long for an attempt's answer, so raise it with them.
  fetchTimeout: 1m
  backoff:
    # The wait before the first retry. It doubles from there.
    initial: 3s
    # The longest wait between the probes of an origin, before up to a quarter of jitter is added.
    max: 20s
  # Rules that come before the built-in ones, each with a `resolver` type, a regular expression to `match`, and a `class`.
  patterns: []
  # `Auto`, `Always` or `Never`. `Auto` lets a second create succeed only on Tekton v0.46 or older, where it would fail the run.
  absorbDuplicates: Auto

webhook:
  # Two keep admission up through a drain or an upgrade.
  replicas: 2
  # Private GKE clusters let the API server reach only this port and 443. On EKS Fargate the kubelet has it, so choose another there.
  port: 10250
  # Port of the Service.
  servicePort: 443
  # For clusters whose API server cannot reach pod addresses, such as EKS with another CNI. The kubelet has port 10250, so change `port` too. The `restricted` Pod Security level forbids it.
  hostNetwork: false
  # How long a stopping replica goes on answering, while the Service's endpoints catch up.
  drainSeconds: 5
  # Namespaces that usher stays out of, besides those labelled `usher.tekton.dev/ignore: "true"`.
  excludeNamespaces: [kube-system]
  # Also stay out of usher's and Tekton's namespaces, so that usher cannot block its own repair.
  excludeOwnNamespaces: true
  # Extra annotations on both webhook configurations. They replace the chart's own, such as `admissions.enforcer/disabled: "true"`, which keeps AKS from editing the rules.
  configurationAnnotations: {}
  rules:
    pipelineRuns:
      # Whether the API server sends PipelineRuns to usher at all.
      enabled: true
      # `Ignore` or `Fail`. CI systems do not retry a refused create, so the default lets it through and the controller catches up.
      failurePolicy: Ignore
      # How long the API server waits for an answer.
      timeoutSeconds: 5
      # Narrows the namespaces, for the controller too.
      namespaceSelector: {}
      # Narrows the objects by their labels, for the controller too.
      objectSelector: {}
      # Extra CEL conditions, each with a `name` and an `expression`. Only admission sees them.
      matchConditions: []
    taskRuns:
      # Whether the API server sends TaskRuns to usher at all.
      enabled: true
      # `Ignore` or `Fail`. CI systems do not retry a refused create, so the default lets it through and the controller catches up.
      failurePolicy: Ignore
      # How long the API server waits for an answer.
      timeoutSeconds: 5
      # Narrows the namespaces, for the controller too.
      namespaceSelector: {}
      # Narrows the objects by their labels, for the controller too.
      objectSelector: {}
      # Extra CEL conditions, each with a `name` and an `expression`. Only admission sees them.
      matchConditions: []
    resolutionRequests:
      # Whether the API server sends ResolutionRequests to usher at all.
      enabled: true
      # `Ignore` or `Fail`. It applies to status writes. Creates always fail open, since Tekton fails a run whose request is refused.
      failurePolicy: Ignore
      # How long the API server waits for an answer.
      timeoutSeconds: 5
      # Narrows the namespaces, for the controller too.
      namespaceSelector: {}
      # Narrows the objects by their labels, for the controller too.
      objectSelector: {}
      # Extra CEL conditions, each with a `name` and an `expression`. Only admission sees them.
      matchConditions: []
  # Requests and limits. There is no CPU limit, since throttling would delay runs. docs/reference/performance.md has the memory that was measured.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}
  # Priority class of the pods.
  priorityClassName: ""
  # Node selector of the pods.
  nodeSelector: {kubernetes.io/os: linux}
  # Tolerations of the pods.
  tolerations: []
  # Affinity of the pods.
  affinity: {}
  # Replaces the default, which spreads the replicas over nodes where it can.
  topologySpreadConstraints: []
  # Extra labels on the pods.
  podLabels: {}
  # Extra annotations on the pods.
  podAnnotations: {}

controller:
  # One leads, and the other keeps its caches filled to take over.
  replicas: 2
  # Requests and limits. There is no CPU limit, since throttling would delay runs. docs/reference/performance.md has the memory that was measured.
  resources:
    requests: {cpu: 50m, memory: 96Mi}
    limits: {memory: 512Mi}
  # Priority class of the pods.
  priorityClassName: ""
  # Node selector of the pods.
  nodeSelector: {kubernetes.io/os: linux}
  # Tolerations of the pods.
  tolerations: []
  # Affinity of the pods.
  affinity: {}
  # Replaces the default, which spreads the replicas over nodes where it can.
  topologySpreadConstraints: []
  # Extra labels on the pods.
  podLabels: {}
  # Extra annotations on the pods.
  podAnnotations: {}

hooks:
  # Extra labels on the pods of Helm's hooks and of `helm test`.
  podLabels: {}
  # Extra annotations on those pods.
  podAnnotations: {}
  # A hook's Job is stopped after this long, as when its image cannot be pulled. It matches Helm's `--timeout`, so raise both together.
  deadlineSeconds: 300

certificates:
  # `SelfManaged` needs no other component. `CertManager` uses cert-manager. `Secret` uses one that you keep current.
  source: SelfManaged
  # Life of the serving certificate. It is renewed with a third left.
  lifetime: 2160h
  # Life of the CA. It is replaced with a third left.
  caLifetime: 43800h
  certManager:
    # Your own issuer, with `name`, `kind` and `group`. It must fill in `ca.crt`. Empty makes a CA chain for usher.
    issuerRef: {}
  secret:
    # A Secret in usher's namespace with `tls.crt` and `tls.key` for `usher-webhook.<namespace>.svc`.
    name: ""
    # The CA, as PEM. Empty takes it from `ca.crt` in that Secret.
    caBundle: ""

metrics:
  # Port for `/metrics` and the probes.
  port: 9402
  byControl:
    # Exports use, waits and what `Audit` would do by control, share and priority. Off, since those labels hold your tenants' names.
    enabled: false
    # The most series that this adds. One namespace can cause a tenth of them. What does not fit is counted under `(other)`.
    maxSeries: 20000
  serviceMonitor:
    # Needs the Prometheus operator's CRDs.
    enabled: false
    # How often to scrape.
    interval: 30s
    # Labels by which your Prometheus selects it.
    labels: {}
  prometheusRule:
    # Installs the alerts. Needs the Prometheus operator's CRDs.
    enabled: false
    # Labels by which your Prometheus selects it.
    labels: {}
    # Where usher's docs directory is served, for each alert's `runbook_url`. Empty is the project's own.
    docsURL: ""
    thresholds:
      # `UsherWebhookDown`: minutes without a serving replica.
      webhookDownMinutes: 5
      # `UsherNoLeader`: minutes without a leader.
      noLeaderMinutes: 5
      # `UsherWatchStalled`: minutes for which a controller cannot watch a resource.
      watchStalledMinutes: 5
      # `UsherAdmissionErrors`: percent of the requests that end in an error.
      admissionErrorPercent: 1
      # `UsherAdmissionSlow`: seconds that the slowest 1% of the requests take.
      admissionSeconds: 1
      # `UsherCertificateExpiring`: days until it expires. Keep this under a third of `certificates.lifetime`, which is when usher renews.
      certificateDays: 7
      # `UsherCertificateSecretInvalid`: minutes with an unusable Secret.
      secretInvalidMinutes: 10
      # `UsherRunWritesFailing`: failed writes in five minutes.
      writeFailures: 0
      # `UsherQueueStalled`: minutes for which runs wait under a control, and none starts. It needs `metrics.byControl.enabled`.
      stalledMinutes: 60
      # `UsherRunHeldLong`: hours that a run has waited, not counting pauses.
      heldHours: 6
      # `UsherQueueDeep`: runs that wait in one group.
      queueDepth: 100
      # `UsherControlNotReady`: controls that are not Ready.
      controlsNotReady: 0
      # `UsherClaimsOrphaned`: claims that look leaked.
      orphanedClaims: 0
  dashboard:
    # Installs the Grafana dashboard as a ConfigMap.
    enabled: false
    # Labels by which Grafana's sidecar finds it.
    labels: {grafana_dashboard: "1"}

networkPolicy:
  # Admits traffic to usher's pods only on the two ports.
  enabled: false
  # Who may reach the webhook. Empty is anyone, since few clusters can select their API server.
  webhookFrom: []
  # Who may reach the metrics. Empty is anyone.
  metricsFrom: []
  # Egress rules, which must allow the API server. They cover the hooks' pods too. Empty adds none, which leaves egress open unless the namespace denies it.
  egress: []

priorityAndFairness:
  # Keeps the webhook's live reads and the leader's lease from queueing behind Tekton's requests in a busy API server. Without it, strict namespaces can stall.
  enabled: true

# Listen only on the pod's own address. `kubectl port-forward` then no longer works.
listenOnPodIP: false
# `debug` also logs each admission request, without its content.
logLevel: info
