package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Strategy says what happens when a run arrives in a full group.
// +kubebuilder:validation:Enum=Cancel;GracefullyCancel;GracefullyStop;Queue
type Strategy string

const (
	// StrategyCancel cancels the oldest run and skips its finally tasks.
	StrategyCancel Strategy = "Cancel"
	// StrategyGracefullyCancel cancels the oldest run and runs its finally tasks.
	StrategyGracefullyCancel Strategy = "GracefullyCancel"
	// StrategyGracefullyStop lets the oldest run's current tasks end, then runs its finally tasks.
	StrategyGracefullyStop Strategy = "GracefullyStop"
	// StrategyQueue makes the new run wait.
	StrategyQueue Strategy = "Queue"
)

// RunKind is the kind of run that a control governs.
// +kubebuilder:validation:Enum=PipelineRun;TaskRun
type RunKind string

// The kinds of run.
const (
	RunKindPipelineRun RunKind = "PipelineRun"
	RunKindTaskRun     RunKind = "TaskRun"
)

// ControlMode says whether a control acts.
// +kubebuilder:validation:Enum=Enforce;Audit;Paused
type ControlMode string

const (
	// ControlModeEnforce holds, starts and cancels runs.
	ControlModeEnforce ControlMode = "Enforce"
	// ControlModeAudit reports in Events what it would do, and changes nothing.
	ControlModeAudit ControlMode = "Audit"
	// ControlModePaused holds new runs, starts none and cancels none.
	ControlModePaused ControlMode = "Paused"
)

// QueueOrder says which waiting run starts next.
// +kubebuilder:validation:Enum=OldestFirst;NewestFirst;Priority
type QueueOrder string

// The orders of a queue. Equal priorities go oldest first.
const (
	OrderOldestFirst QueueOrder = "OldestFirst"
	OrderNewestFirst QueueOrder = "NewestFirst"
	OrderPriority    QueueOrder = "Priority"
)

// Scope says how far a cluster control's groups reach.
// +kubebuilder:validation:Enum=Namespace;Cluster
type Scope string

// The scopes of a cluster control.
const (
	ScopeNamespace Scope = "Namespace"
	ScopeCluster   Scope = "Cluster"
)

// ConcurrencyControlSpec selects runs, groups them and limits each group.
//
// +kubebuilder:validation:XValidation:rule="has(self.strategy) || !(has(self.groupByAnnotations) || has(self.groupByParams) || has(self.limit) || has(self.runKind) || has(self.mode) || has(self.handoverTimeout) || has(self.queue) || has(self.capacity) || has(self.requests) || has(self.slots) || has(self.slotPer) || has(self.pauses))",fieldPath=".strategy",reason=FieldValueRequired,message="say Queue, Cancel, GracefullyCancel or GracefullyStop: only a control with nothing but selector and groupBy has a default"
// +kubebuilder:validation:XValidation:rule="!has(self.queue) || !has(self.strategy) || self.strategy == 'Queue'",fieldPath=".queue",reason=FieldValueForbidden,message="needs strategy Queue"
// +kubebuilder:validation:XValidation:rule="!has(self.handoverTimeout) || !has(self.strategy) || self.strategy != 'Queue'",fieldPath=".handoverTimeout",reason=FieldValueForbidden,message="needs a cancel strategy; a queue has queue.timeout"
// +kubebuilder:validation:XValidation:rule="!has(self.runKind) || self.runKind != 'TaskRun' || !has(self.strategy) || self.strategy == 'Queue'",fieldPath=".runKind",reason=FieldValueForbidden,message="TaskRun needs strategy Queue"
// +kubebuilder:validation:XValidation:rule="!has(self.capacity) || !has(self.strategy) || self.strategy == 'Queue'",fieldPath=".capacity",reason=FieldValueForbidden,message="needs strategy Queue"
// +kubebuilder:validation:XValidation:rule="!has(self.requests) || has(self.capacity)",fieldPath=".requests",reason=FieldValueForbidden,message="needs a capacity"
// +kubebuilder:validation:XValidation:rule="!has(self.slots) || !has(self.strategy) || self.strategy == 'Queue'",fieldPath=".slots",reason=FieldValueForbidden,message="needs strategy Queue"
// +kubebuilder:validation:XValidation:rule="!has(self.slots) || !has(self.limit)",fieldPath=".slots",reason=FieldValueForbidden,message="set either slots or limit: the number of slots is the limit"
// +kubebuilder:validation:XValidation:rule="!has(self.slotPer) || has(self.runKind) && self.runKind == 'TaskRun'",fieldPath=".slotPer",reason=FieldValueForbidden,message="needs runKind TaskRun"
// +kubebuilder:validation:XValidation:rule="!has(self.pauses) || !has(self.strategy) || self.strategy == 'Queue'",fieldPath=".pauses",reason=FieldValueForbidden,message="needs strategy Queue"
type ConcurrencyControlSpec struct {
	// Selector chooses runs by the labels that they will have: their own, their
	// Pipeline's or Task's, and tekton.dev/pipeline or tekton.dev/task. Empty selects every run.
	// +optional
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, e.operator in ['In', 'NotIn', 'Exists', 'DoesNotExist'])",fieldPath=".matchExpressions",message="operator must be In, NotIn, Exists or DoesNotExist"
	Selector metav1.LabelSelector `json:"selector,omitzero"`

	// GroupBy lists label keys. Runs with the same values share a group, and
	// runs that lack a key form a group of their own.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=317
	// +kubebuilder:validation:items:Pattern=`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`
	GroupBy []string `json:"groupBy,omitempty"`

	// GroupByAnnotations lists annotation keys, which group as GroupBy does.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=317
	// +kubebuilder:validation:items:Pattern=`^([A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`
	GroupByAnnotations []string `json:"groupByAnnotations,omitempty"`

	// GroupByParams lists parameter names, which group as GroupBy does. A
	// parameter that a run leaves out has its Pipeline's or Task's default.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^[_a-zA-Z][_a-zA-Z0-9.-]*$`
	GroupByParams []string `json:"groupByParams,omitempty"`

	// Strategy says what happens when a run arrives in a full group. It defaults
	// to GracefullyCancel in a control that has nothing but selector and groupBy.
	// +optional
	Strategy Strategy `json:"strategy,omitempty"`

	// Limit is the number of runs at once in each group. The default is 1, or no limit in a control with a capacity or pauses.
	// +optional
	// +kubebuilder:validation:Minimum=1
	Limit *int32 `json:"limit,omitempty"`

	// Slots names each group's slots, in place of a limit. A run gets a free name in the annotation
	// slot.usher.tekton.dev/<control>, or cluster-slot.usher.tekton.dev/<control>.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
	Slots []string `json:"slots,omitempty"`

	// SlotPer says who has a slot under runKind TaskRun. By default each TaskRun does. With PipelineRun, the first
	// of a run's selected tasks takes the slot, and the run keeps it until none of them can still run.
	// +optional
	SlotPer RunKind `json:"slotPer,omitempty"`

	// Capacity is how much of each resource the runs of one group may hold at once. A name that it lacks is unlimited.
	// +optional
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=128
	Capacity map[string]Quantity `json:"capacity,omitempty"`

	// Requests is a CEL rule that gives what a run asks for, as a map of integers or quantity strings.
	// Without it, a run asks for what its annotations requests.usher.tekton.dev/<name> say.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Requests string `json:"requests,omitempty"`

	// RunKind is PipelineRun, the default, or TaskRun.
	// +optional
	RunKind RunKind `json:"runKind,omitempty"`

	// Mode is Enforce, the default, Audit or Paused.
	// +optional
	Mode ControlMode `json:"mode,omitempty"`

	// Pauses are the times at which the control acts as under mode Paused.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	Pauses []Pause `json:"pauses,omitempty"`

	// Message is shown to the runs that wait for this control, such as the reason for a pause and whom to ask.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Message string `json:"message,omitempty"`

	// HandoverTimeout is how long a new run waits for the run that it supersedes
	// to stop. Unset, it waits until that run has stopped.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('0s')",message="must be a duration such as 30s, 5m or 1h30m"
	HandoverTimeout *metav1.Duration `json:"handoverTimeout,omitempty"`

	// Queue tunes the Queue strategy.
	// +optional
	Queue *QueueSpec `json:"queue,omitempty"`
}

// Pause recurs, by a schedule and a duration, or happens once, from one time until another.
//
// +kubebuilder:validation:XValidation:rule="has(self.schedule) ? has(self.duration) && !has(self.from) && !has(self.until) : has(self.from) && has(self.until) && !has(self.duration) && !has(self.timeZone)",message="set either schedule and duration, with an optional timeZone, or from and until"
// +kubebuilder:validation:XValidation:rule="!has(self.from) || !has(self.until) || self.from < self.until",fieldPath=".until",message="must be after from"
type Pause struct {
	// Schedule says when each pause begins, as in a CronJob.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Schedule string `json:"schedule,omitempty"`

	// Duration is how long each pause lasts, whatever the clocks do meanwhile.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a positive duration such as 30m or 64h"
	Duration *metav1.Duration `json:"duration,omitempty"`

	// TimeZone is the schedule's, such as Europe/Berlin. The default is UTC.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`

	// From is when a single pause begins.
	// +optional
	From *metav1.Time `json:"from,omitempty"`

	// Until is when it ends.
	// +optional
	Until *metav1.Time `json:"until,omitempty"`
}

// QueueSpec orders and bounds the runs that wait in each group.
//
// +kubebuilder:validation:XValidation:rule="!has(self.priority) || has(self.order) && self.order == 'Priority'",fieldPath=".priority",reason=FieldValueForbidden,message="needs order Priority"
type QueueSpec struct {
	// Order is OldestFirst, the default, NewestFirst, or Priority, which starts the highest priority first.
	// +optional
	Order QueueOrder `json:"order,omitempty"`

	// Priority is a CEL rule that gives a run's priority, as an integer.
	// Without it, the priority is the run's annotation usher.tekton.dev/priority.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Priority string `json:"priority,omitempty"`

	// FairShare starts, among runs of equal priority, one from the share that holds the least.
	// +optional
	FairShare *FairShare `json:"fairShare,omitempty"`

	// ReserveAfter is how long after a blocked run is first passed it reserves what it needs.
	// The default is 5m. With 0s, no run passes one that is ranked above it.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('0s')",message="must be a duration such as 30s, 5m or 1h30m"
	ReserveAfter *metav1.Duration `json:"reserveAfter,omitempty"`

	// WaitForQuota holds a run while its namespace's ResourceQuotas lack room for its claims, its affinity assistants and one pod.
	// +optional
	WaitForQuota bool `json:"waitForQuota,omitempty"`

	// Lend lets a started run lend its slot to the runs that its tasks create through the API, one at a time.
	// Set it only where runs wait for the runs that they create.
	// +optional
	Lend bool `json:"lend,omitempty"`

	// MaxLength is the number of runs that may wait in each group. When more wait, the oldest of the lowest priority is cancelled.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MaxLength *int32 `json:"maxLength,omitempty"`

	// Timeout cancels a run that has waited this long. Time under a paused control, or waiting for quota, does not count.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a positive duration such as 30s, 5m or 1h30m"
	Timeout *metav1.Duration `json:"timeout,omitempty"`
}

// FairShare says which share a run belongs to. Without a label, and where that label is missing, the share is the run's namespace.
//
// +kubebuilder:validation:XValidation:rule="!has(self.label) || !has(self.namespaceLabel)",fieldPath=".label",reason=FieldValueForbidden,message="set either label or namespaceLabel"
type FairShare struct {
	// NamespaceLabel is the key of a label on the run's namespace, whose value names the share.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	NamespaceLabel string `json:"namespaceLabel,omitempty"`

	// Label is the key of a label on the run, whose value names the share.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	Label string `json:"label,omitempty"`

	// Weights says how much each share gets beside the others, by its name. The default is 1.
	// +optional
	// +kubebuilder:validation:MaxProperties=1000
	Weights map[string]Weight `json:"weights,omitempty"`
}

// Weight is a share's weight.
// +kubebuilder:validation:Minimum=1
type Weight int32

// ClusterConcurrencyControlSpec is a ConcurrencyControlSpec for many namespaces.
//
// +kubebuilder:validation:XValidation:rule="has(self.strategy)",fieldPath=".strategy",reason=FieldValueRequired,message="a cluster control has no default strategy"
// +kubebuilder:validation:XValidation:rule="!has(self.scope) || self.scope != 'Cluster' || !has(self.strategy) || (self.strategy == 'Queue' && !(has(self.queue) && has(self.queue.maxLength)))",fieldPath=".scope",reason=FieldValueForbidden,message="Cluster needs strategy Queue without maxLength, so that no tenant can cancel another's run"
type ClusterConcurrencyControlSpec struct {
	ConcurrencyControlSpec `json:",inline"`

	// NamespaceSelector chooses namespaces by their labels. Empty selects all.
	// +optional
	NamespaceSelector metav1.LabelSelector `json:"namespaceSelector,omitzero"`

	// Scope is Namespace, the default, where each namespace has its own groups,
	// or Cluster, where groups span namespaces.
	// +optional
	Scope Scope `json:"scope,omitempty"`
}

// ConditionReady is true while a control governs runs as its spec says.
const ConditionReady = "Ready"

// The reasons of a Ready condition that is true.
const (
	ReasonEnforcing = "Enforcing"
	ReasonPaused    = "Paused"
	ReasonAuditing  = "Auditing"
)

// ConditionMatched is there, and false, while a part of a control matches nothing. That is usually a typo.
const ConditionMatched = "Matched"

// The reasons of the Matched condition.
const (
	ReasonNoNamespace = "NoNamespace"
	ReasonKeyNotFound = "KeyNotFound"
	// ReasonNotRequested means that there is a capacity of cpu or memory, and none of the control's current runs asks for any.
	ReasonNotRequested = "NotRequested"
)

// ControlStatus reports what a control is doing.
type ControlStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// EffectiveSince is when that generation took effect. A run that arrived
	// earlier supersedes no started run.
	// +optional
	EffectiveSince *metav1.Time `json:"effectiveSince,omitempty"`

	// Conditions holds Ready, and Matched while that is false.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Limit is how many runs of each group go at once, also where the spec leaves that to the default or to its slots.
	// It is missing if only a capacity or pauses limit them.
	// +optional
	Limit int32 `json:"limit,omitempty"`

	// Running is the number of runs that have a slot in any group.
	// +optional
	Running int32 `json:"running"`

	// Waiting is the number of held runs in all groups.
	// +optional
	Waiting int32 `json:"waiting"`

	// Groups lists the ten busiest groups. A cluster control lists none, since
	// their keys belong to its tenants.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	Groups []GroupStatus `json:"groups,omitempty"`

	// MissingKeys lists the grouping keys that a current run lacks.
	// +optional
	// +listType=atomic
	MissingKeys []string `json:"missingKeys,omitempty"`

	// Resources has the use of each resource in the capacity. With several groups, it is that of the group that uses the most.
	// +optional
	// +listType=atomic
	Resources []ResourceStatus `json:"resources,omitempty"`

	// RuleFailures is the number of running and waiting runs for which one of the control's rules has failed.
	// +optional
	RuleFailures int32 `json:"ruleFailures,omitempty"`

	// Pause is the current one of the spec's pauses, or else the next. Pauses that overlap count as one.
	// +optional
	Pause *PauseStatus `json:"pause,omitempty"`

	// SlotsInUse lists the names that runs hold, in any group.
	// +optional
	// +listType=atomic
	SlotsInUse []string `json:"slotsInUse,omitempty"`
}

// PauseStatus is one pause.
type PauseStatus struct {
	// From is when it begins.
	From metav1.Time `json:"from"`
	// Until is when it ends.
	Until metav1.Time `json:"until"`
}

// ResourceStatus is the use of one resource.
type ResourceStatus struct {
	// Name is the key in the capacity.
	Name string `json:"name"`
	// Used is what the started runs hold.
	Used Quantity `json:"used"`
	// Capacity repeats the spec.
	Capacity Quantity `json:"capacity"`
}

// GroupStatus counts the runs of one group.
type GroupStatus struct {
	// Key shows the values that the group's runs share.
	Key string `json:"key"`
	// Hash is the value of the control's label on the group's runs.
	Hash string `json:"hash"`
	// Running is the number of occupied slots.
	Running int32 `json:"running"`
	// Waiting is the number of held runs.
	Waiting int32 `json:"waiting"`
}
