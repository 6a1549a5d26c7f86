---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: clusterconcurrencycontrols.tekton.dev
spec:
  group: tekton.dev
  names:
    kind: ClusterConcurrencyControl
    listKind: ClusterConcurrencyControlList
    plural: clusterconcurrencycontrols
    shortNames:
    - ccc
    singular: clusterconcurrencycontrol
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.strategy
      name: Strategy
      type: string
    - jsonPath: .status.limit
      name: Limit
      type: integer
    - jsonPath: .status.running
      name: Running
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ClusterConcurrencyControl limits how many runs go at once in
          many namespaces.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ClusterConcurrencyControlSpec is a ConcurrencyControlSpec
              for many namespaces.
            properties:
              capacity:
                additionalProperties:
                  description: |-
                    Quantity is a Kubernetes quantity that is not negative, such as 4, "500m" or "16Gi".

                    It stays text, because decoding a resource.Quantity such as "1e-999999999" does not end in any useful time.
                  pattern: ^\+?([0-9]{1,20}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                  x-kubernetes-int-or-string: true
                description: Capacity is how much of each resource the runs of one
                  group may hold at once. A name that it lacks is unlimited.
                maxProperties: 128
                minProperties: 1
                type: object
              groupBy:
                description: |-
                  GroupBy lists label keys. Runs with the same values share a group, and
                  runs that lack a key form a group of their own.
                items:
                  maxLength: 317
                  pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              groupByAnnotations:
                description: GroupByAnnotations lists annotation keys, which group
                  as GroupBy does.
                items:
                  maxLength: 317
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              groupByParams:
                description: |-
                  GroupByParams lists parameter names, which group as GroupBy does. A
                  parameter that a run leaves out has its Pipeline's or Task's default.
                items:
                  maxLength: 253
                  pattern: ^[_a-zA-Z][_a-zA-Z0-9.-]*$
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              handoverTimeout:
                description: |-
                  HandoverTimeout is how long a new run waits for the run that it supersedes
                  to stop. Unset, it waits until that run has stopped.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 30s, 5m or 1h30m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                    >= duration('0s')
              limit:
                description: Limit is the number of runs at once in each group. The
                  default is 1, or no limit in a control with a capacity or pauses.
                format: int32
                minimum: 1
                type: integer
              message:
                description: Message is shown to the runs that wait for this control,
                  such as the reason for a pause and whom to ask.
                maxLength: 256
                type: string
              mode:
                description: Mode is Enforce, the default, Audit or Paused.
                enum:
                - Enforce
                - Audit
                - Paused
                type: string
              namespaceSelector:
                description: NamespaceSelector chooses namespaces by their labels.
                  Empty selects all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              pauses:
                description: Pauses are the times at which the control acts as under
                  mode Paused.
                items:
                  description: Pause recurs, by a schedule and a duration, or happens
                    once, from one time until another.
                  properties:
                    duration:
                      description: Duration is how long each pause lasts, whatever
                        the clocks do meanwhile.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a positive duration such as 30m or 64h
                        rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') &&
                          duration(self) > duration('0s')
                    from:
                      description: From is when a single pause begins.
                      format: date-time
                      type: string
                    schedule:
                      description: Schedule says when each pause begins, as in a CronJob.
                      maxLength: 256
                      minLength: 1
                      type: string
                    timeZone:
                      description: TimeZone is the schedule's, such as Europe/Berlin.
                        The default is UTC.
                      maxLength: 64
                      type: string
                    until:
                      description: Until is when it ends.
                      format: date-time
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: set either schedule and duration, with an optional timeZone,
                      or from and until
                    rule: 'has(self.schedule) ? has(self.duration) && !has(self.from)
                      && !has(self.until) : has(self.from) && has(self.until) && !has(self.duration)
                      && !has(self.timeZone)'
                  - fieldPath: .until
                    message: must be after from
                    rule: '!has(self.from) || !has(self.until) || self.from < self.until'
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              queue:
                description: Queue tunes the Queue strategy.
                properties:
                  fairShare:
                    description: FairShare starts, among runs of equal priority, one
                      from the share that holds the least.
                    properties:
                      label:
                        description: Label is the key of a label on the run, whose
                          value names the share.
                        maxLength: 317
                        type: string
                      namespaceLabel:
                        description: NamespaceLabel is the key of a label on the run's
                          namespace, whose value names the share.
                        maxLength: 317
                        type: string
                      weights:
                        additionalProperties:
                          description: Weight is a share's weight.
                          format: int32
                          minimum: 1
                          type: integer
                        description: Weights says how much each share gets beside
                          the others, by its name. The default is 1.
                        maxProperties: 1000
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .label
                      message: set either label or namespaceLabel
                      reason: FieldValueForbidden
                      rule: '!has(self.label) || !has(self.namespaceLabel)'
                  lend:
                    description: |-
                      Lend lets a started run lend its slot to the runs that its tasks create through the API, one at a time.
                      Set it only where runs wait for the runs that they create.
                    type: boolean
                  maxLength:
                    description: MaxLength is the number of runs that may wait in
                      each group. When more wait, the oldest of the lowest priority
                      is cancelled.
                    format: int32
                    minimum: 0
                    type: integer
                  order:
                    description: Order is OldestFirst, the default, NewestFirst, or
                      Priority, which starts the highest priority first.
                    enum:
                    - OldestFirst
                    - NewestFirst
                    - Priority
                    type: string
                  priority:
                    description: |-
                      Priority is a CEL rule that gives a run's priority, as an integer.
                      Without it, the priority is the run's annotation usher.tekton.dev/priority.
                    maxLength: 4096
                    minLength: 1
                    type: string
                  reserveAfter:
                    description: |-
                      ReserveAfter is how long after a blocked run is first passed it reserves what it needs.
                      The default is 5m. With 0s, no run passes one that is ranked above it.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 30s, 5m or 1h30m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        >= duration('0s')
                  timeout:
                    description: Timeout cancels a run that has waited this long.
                      Time under a paused control, or waiting for quota, does not
                      count.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration such as 30s, 5m or 1h30m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        > duration('0s')
                  waitForQuota:
                    description: WaitForQuota holds a run while its namespace's ResourceQuotas
                      lack room for its claims, its affinity assistants and one pod.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - fieldPath: .priority
                  message: needs order Priority
                  reason: FieldValueForbidden
                  rule: '!has(self.priority) || has(self.order) && self.order == ''Priority'''
              requests:
                description: |-
                  Requests is a CEL rule that gives what a run asks for, as a map of integers or quantity strings.
                  Without it, a run asks for what its annotations requests.usher.tekton.dev/<name> say.
                maxLength: 4096
                minLength: 1
                type: string
              runKind:
                description: RunKind is PipelineRun, the default, or TaskRun.
                enum:
                - PipelineRun
                - TaskRun
                type: string
              scope:
                description: |-
                  Scope is Namespace, the default, where each namespace has its own groups,
                  or Cluster, where groups span namespaces.
                enum:
                - Namespace
                - Cluster
                type: string
              selector:
                description: |-
                  Selector chooses runs by the labels that they will have: their own, their
                  Pipeline's or Task's, and tekton.dev/pipeline or tekton.dev/task. Empty selects every run.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - fieldPath: .matchExpressions
                  message: operator must be In, NotIn, Exists or DoesNotExist
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    e.operator in [''In'', ''NotIn'', ''Exists'', ''DoesNotExist''])'
              slotPer:
                description: |-
                  SlotPer says who has a slot under runKind TaskRun. By default each TaskRun does. With PipelineRun, the first
                  of a run's selected tasks takes the slot, and the run keeps it until none of them can still run.
                enum:
                - PipelineRun
                - TaskRun
                type: string
              slots:
                description: |-
                  Slots names each group's slots, in place of a limit. A run gets a free name in the annotation
                  slot.usher.tekton.dev/<control>, or cluster-slot.usher.tekton.dev/<control>.
                items:
                  maxLength: 63
                  pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                  type: string
                maxItems: 256
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              strategy:
                description: |-
                  Strategy says what happens when a run arrives in a full group. It defaults
                  to GracefullyCancel in a control that has nothing but selector and groupBy.
                enum:
                - Cancel
                - GracefullyCancel
                - GracefullyStop
                - Queue
                type: string
            type: object
            x-kubernetes-validations:
            - fieldPath: .strategy
              message: a cluster control has no default strategy
              reason: FieldValueRequired
              rule: has(self.strategy)
            - fieldPath: .scope
              message: Cluster needs strategy Queue without maxLength, so that no
                tenant can cancel another's run
              reason: FieldValueForbidden
              rule: '!has(self.scope) || self.scope != ''Cluster'' || !has(self.strategy)
                || (self.strategy == ''Queue'' && !(has(self.queue) && has(self.queue.maxLength)))'
            - fieldPath: .strategy
              message: 'say Queue, Cancel, GracefullyCancel or GracefullyStop: only
                a control with nothing but selector and groupBy has a default'
              reason: FieldValueRequired
              rule: has(self.strategy) || !(has(self.groupByAnnotations) || has(self.groupByParams)
                || has(self.limit) || has(self.runKind) || has(self.mode) || has(self.handoverTimeout)
                || has(self.queue) || has(self.capacity) || has(self.requests) ||
                has(self.slots) || has(self.slotPer) || has(self.pauses))
            - fieldPath: .queue
              message: needs strategy Queue
              reason: FieldValueForbidden
              rule: '!has(self.queue) || !has(self.strategy) || self.strategy == ''Queue'''
            - fieldPath: .handoverTimeout
              message: needs a cancel strategy; a queue has queue.timeout
              reason: FieldValueForbidden
              rule: '!has(self.handoverTimeout) || !has(self.strategy) || self.strategy
                != ''Queue'''
            - fieldPath: .runKind
              message: TaskRun needs strategy Queue
              reason: FieldValueForbidden
              rule: '!has(self.runKind) || self.runKind != ''TaskRun'' || !has(self.strategy)
                || self.strategy == ''Queue'''
            - fieldPath: .capacity
              message: needs strategy Queue
              reason: FieldValueForbidden
              rule: '!has(self.capacity) || !has(self.strategy) || self.strategy ==
                ''Queue'''
            - fieldPath: .requests
              message: needs a capacity
              reason: FieldValueForbidden
              rule: '!has(self.requests) || has(self.capacity)'
            - fieldPath: .slots
              message: needs strategy Queue
              reason: FieldValueForbidden
              rule: '!has(self.slots) || !has(self.strategy) || self.strategy == ''Queue'''
            - fieldPath: .slots
              message: 'set either slots or limit: the number of slots is the limit'
              reason: FieldValueForbidden
              rule: '!has(self.slots) || !has(self.limit)'
            - fieldPath: .slotPer
              message: needs runKind TaskRun
              reason: FieldValueForbidden
              rule: '!has(self.slotPer) || has(self.runKind) && self.runKind == ''TaskRun'''
            - fieldPath: .pauses
              message: needs strategy Queue
              reason: FieldValueForbidden
              rule: '!has(self.pauses) || !has(self.strategy) || self.strategy ==
                ''Queue'''
          status:
            description: ControlStatus reports what a control is doing.
            properties:
              conditions:
                description: Conditions holds Ready, and Matched while that is false.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              effectiveSince:
                description: |-
                  EffectiveSince is when that generation took effect. A run that arrived
                  earlier supersedes no started run.
                format: date-time
                type: string
              groups:
                description: |-
                  Groups lists the ten busiest groups. A cluster control lists none, since
                  their keys belong to its tenants.
                items:
                  description: GroupStatus counts the runs of one group.
                  properties:
                    hash:
                      description: Hash is the value of the control's label on the
                        group's runs.
                      type: string
                    key:
                      description: Key shows the values that the group's runs share.
                      type: string
                    running:
                      description: Running is the number of occupied slots.
                      format: int32
                      type: integer
                    waiting:
                      description: Waiting is the number of held runs.
                      format: int32
                      type: integer
                  required:
                  - hash
                  - key
                  - running
                  - waiting
                  type: object
                maxItems: 10
                type: array
                x-kubernetes-list-type: atomic
              limit:
                description: |-
                  Limit is how many runs of each group go at once, also where the spec leaves that to the default or to its slots.
                  It is missing if only a capacity or pauses limit them.
                format: int32
                type: integer
              missingKeys:
                description: MissingKeys lists the grouping keys that a current run
                  lacks.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              pause:
                description: Pause is the current one of the spec's pauses, or else
                  the next. Pauses that overlap count as one.
                properties:
                  from:
                    description: From is when it begins.
                    format: date-time
                    type: string
                  until:
                    description: Until is when it ends.
                    format: date-time
                    type: string
                required:
                - from
                - until
                type: object
              resources:
                description: Resources has the use of each resource in the capacity.
                  With several groups, it is that of the group that uses the most.
                items:
                  description: ResourceStatus is the use of one resource.
                  properties:
                    capacity:
                      description: Capacity repeats the spec.
                      pattern: ^\+?([0-9]{1,20}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    name:
                      description: Name is the key in the capacity.
                      type: string
                    used:
                      description: Used is what the started runs hold.
                      pattern: ^\+?([0-9]{1,20}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                  required:
                  - capacity
                  - name
                  - used
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              ruleFailures:
                description: RuleFailures is the number of running and waiting runs
                  for which one of the control's rules has failed.
                format: int32
                type: integer
              running:
                description: Running is the number of runs that have a slot in any
                  group.
                format: int32
                type: integer
              slotsInUse:
                description: SlotsInUse lists the names that runs hold, in any group.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              waiting:
                description: Waiting is the number of held runs in all groups.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 characters, since it becomes part
            of a label key
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
