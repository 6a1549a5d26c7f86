package v1alpha1

// Stamps: keys that only usher writes on runs.
const (
	// LabelHeld, with the value "true" on a Pending run, means that usher holds it.
	LabelHeld = "tekton.dev/ok-to-start"
	// LabelReleased replaces LabelHeld when usher lets the run start.
	LabelReleased = "tekton.dev/concurrency"
	// LabelGroupPrefix and a ConcurrencyControl's name make the label that holds a hash of the run's group.
	LabelGroupPrefix = "concurrency.usher.tekton.dev/"
	// LabelClusterGroupPrefix is LabelGroupPrefix for a ClusterConcurrencyControl.
	LabelClusterGroupPrefix = "cluster-concurrency.usher.tekton.dev/"

	// AnnotationArrived is the webhook's clock, in RFC 3339, when the run arrived.
	AnnotationArrived = "usher.tekton.dev/arrived"
	// AnnotationCancelledBy names the control, the reason and the newer run.
	AnnotationCancelledBy = "usher.tekton.dev/cancelled-by"
	// AnnotationReleasedBy names who started a held run past its limits.
	AnnotationReleasedBy = "usher.tekton.dev/released-by"
	// AnnotationReleasedPast lists the controls, as cc/NAME or ccc/NAME with commas, that a held run need not wait for.
	AnnotationReleasedPast = "usher.tekton.dev/released-past"
	// AnnotationWaited says how long a started run was held, and for what at the last: "12m30s for a slot in …".
	AnnotationWaited = "usher.tekton.dev/waited"
	// AnnotationPutFirst says when, in RFC 3339, and by whom a run was put first in its queues: "TIME by USER".
	AnnotationPutFirst = "usher.tekton.dev/put-first"
	// AnnotationCreatedBy is who the API server said was creating the run: "parent:UID" for Tekton,
	// "pod:NAMESPACE/NAME" for a pod's token, and otherwise "user".
	AnnotationCreatedBy = "usher.tekton.dev/created-by"
	// AnnotationSlotPrefix and a ConcurrencyControl's name make the annotation that holds the name of the run's slot.
	AnnotationSlotPrefix = "slot.usher.tekton.dev/"
	// AnnotationClusterSlotPrefix is AnnotationSlotPrefix for a ClusterConcurrencyControl.
	AnnotationClusterSlotPrefix = "cluster-slot.usher.tekton.dev/"
	// AnnotationQueueRecord is the JSON record of what a new leader must know of a run: what it holds, and how it has waited.
	AnnotationQueueRecord = "usher.tekton.dev/queue-record"
	// AnnotationHeldAtCreation, "true" on a run with Kueue's queue label, says that its Pending is usher's and not Kueue's.
	AnnotationHeldAtCreation = "usher.tekton.dev/held-at-creation"
	// AnnotationGate says whether a PipelineRun may create tasks: "open:" or "closed:", and which run that is meant for.
	AnnotationGate = "usher.tekton.dev/gate"
	// AnnotationAffinityPlan is a JSON object from each claim-backed workspace
	// to the workspace whose affinity assistant serves it.
	AnnotationAffinityPlan = "usher.tekton.dev/affinity-assistant"
)

// AnnotationWaiting is one line for people on a held run: its position, when it is likely to start, and what it waits for.
// No decision reads it, so it is no stamp.
const AnnotationWaiting = "usher.tekton.dev/waiting"

// AnnotationWaitingDetails comes and goes with AnnotationWaiting. It has that line's position, start and control as JSON, for usher itself.
const AnnotationWaitingDetails = "usher.tekton.dev/waiting-details"

// Keys that usher writes when a task cannot join its affinity assistant.
const (
	// AnnotationMoves, on an assistant's StatefulSet, is the JSON record of where usher has moved it, and for which tasks.
	AnnotationMoves = "usher.tekton.dev/moves"
	// AnnotationFollowedBy, on a TaskRun and its pod, names the assistant that usher has untied the task from, and that will follow it.
	AnnotationFollowedBy = "usher.tekton.dev/followed-by"
)

// The two steps by which a waiting PipelineRun gets spec.status Cancelled.
const (
	// AnnotationCancelRequestedBy names the user who has cancelled a Pending run. Usher removes it as it sets spec.status.
	AnnotationCancelRequestedBy = "usher.tekton.dev/cancel-requested-by"
	// ConditionAdmitted, False with the reason Cancelled, is the first condition of a run that usher cancels with plain Cancelled.
	ConditionAdmitted = "Admitted"
)

// Keys that users set.
const (
	// AnnotationAffinity, set to AffinityNone, frees a PipelineRun's tasks from their assistant.
	AnnotationAffinity = "usher.tekton.dev/affinity"
	// AffinityNone is the only value of AnnotationAffinity.
	AffinityNone = "none"
	// AnnotationPriority is an integer. In a queue ordered by priority, higher goes first.
	AnnotationPriority = "usher.tekton.dev/priority"
	// AnnotationRequestPrefix and a resource's name make the annotation that says how much of a control's capacity a run asks for.
	AnnotationRequestPrefix = "requests.usher.tekton.dev/"
	// AnnotationCleanup, on a run or a namespace, is OnCompletion, OnSuccess or Never.
	AnnotationCleanup = "usher.tekton.dev/pvc-cleanup"
	// AnnotationRetention, on a run or a namespace, delays the cleanup by a duration.
	AnnotationRetention = "usher.tekton.dev/pvc-retention"

	// LabelStrict, "true" on a namespace, makes creating and starting runs there fail closed.
	LabelStrict = "usher.tekton.dev/strict"
	// LabelIgnore, "true" on a namespace, keeps usher out of it.
	LabelIgnore = "usher.tekton.dev/ignore"
)

// Keys on ResolutionRequests.
const (
	// AnnotationAttempt is the number of the current attempt. Raising it wakes the resolver.
	AnnotationAttempt = "usher.tekton.dev/attempt"
	// AnnotationAttemptTime is when that attempt began.
	AnnotationAttemptTime = "usher.tekton.dev/attempt-time"
	// AnnotationKnown is "reference" or "host" if that is known to be no typo, and this lengthens the budget.
	AnnotationKnown = "usher.tekton.dev/known"
	// StatusAnnotationDeferredUntil, in status.annotations, keeps a fetched request unfinished while another of its run is retried.
	StatusAnnotationDeferredUntil = "usher.tekton.dev/deferred-until"
	// StatusAnnotationRetry, in status.annotations, is the JSON record of the failures so far.
	StatusAnnotationRetry = "usher.tekton.dev/retry"
	// StatusAnnotationRetriesEnded, in status.annotations, says why usher has let the request fail: BudgetSpent or RunEnding.
	StatusAnnotationRetriesEnded = "usher.tekton.dev/retries-ended"
	// ResolverTypeDuplicate marks an absorbed duplicate. No resolver serves it.
	ResolverTypeDuplicate = "usher-duplicate"
)

// LabelProbe marks the dry-run PipelineRun that checks whether admission works.
// The webhook answers with an annotation of the same key that holds its version.
const LabelProbe = "usher.tekton.dev/probe"

// VerbBypass is the verb on concurrencycontrols that lets its holder change stamps and start held runs.
const VerbBypass = "bypass"

// VerbWriteRules is the verb on concurrencycontrols that lets its holder add or change a control's CEL rules.
const VerbWriteRules = "write-rules"

// Tekton's own keys, as far as usher depends on them.
const (
	LabelPipeline         = "tekton.dev/pipeline"
	LabelPipelineRun      = "tekton.dev/pipelineRun"
	LabelPipelineRunUID   = "tekton.dev/pipelineRunUID"
	LabelPipelineTask     = "tekton.dev/pipelineTask"
	LabelMemberOf         = "tekton.dev/memberOf"
	LabelTask             = "tekton.dev/task"
	LabelTaskRun          = "tekton.dev/taskRun"
	LabelTaskRunUID       = "tekton.dev/taskRunUID"
	LabelResolverType     = "resolution.tekton.dev/type"
	AnnotationAssistant   = "pipeline.tekton.dev/affinity-assistant"
	AnnotationAutoCleanup = "tekton.dev/auto-cleanup-pvc"
)
