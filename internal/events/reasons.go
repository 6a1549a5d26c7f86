package events

// Reason is an Event's reason. Users filter by them, so none may change. docs/reference/stamps.md lists them all.
type Reason string

// Concurrency.
const (
	Held             Reason = "Held"
	TaskHeld         Reason = "TaskHeld"
	Released         Reason = "Released"
	Superseded       Reason = "Superseded"
	QueueFull        Reason = "QueueFull"
	QueueTimeout     Reason = "QueueTimeout"
	ExceedsCapacity  Reason = "ExceedsCapacity"
	Deadlock         Reason = "Deadlock"
	TimeoutNear      Reason = "TimeoutNear"
	PutFirst         Reason = "PutFirst"
	RuleFailed       Reason = "RuleFailed"
	InvalidRequest   Reason = "InvalidRequest"
	PeakInDoubt      Reason = "PeakInDoubt"
	NotHeld          Reason = "NotHeld"
	LeftGoing        Reason = "LeftGoing"
	WriteRefused     Reason = "WriteRefused"
	ReleasedByHand   Reason = "ReleasedByHand"
	CancelledByHand  Reason = "CancelledByHand"
	CancelledByUsher Reason = "CancelledByUsher"
	NotFreed         Reason = "NotFreed"
	WouldHold        Reason = "WouldHold"
	WouldCancel      Reason = "WouldCancel"
)

// Affinity.
const (
	AffinityRepaired    Reason = "AffinityRepaired"
	AffinityNotRepaired Reason = "AffinityNotRepaired"
	AssistantMoved      Reason = "AssistantMoved"
	TaskUntied          Reason = "TaskUntied"
	TaskBlocked         Reason = "TaskBlocked"
	WouldRepairAffinity Reason = "WouldRepairAffinity"
	WouldMoveAssistant  Reason = "WouldMoveAssistant"
	WouldUntieTask      Reason = "WouldUntieTask"
)

// Volumes. Concurrency uses PodRemoved too.
const (
	ClaimDeleted         Reason = "ClaimDeleted"
	ClaimFreed           Reason = "ClaimFreed"
	AssistantRemoved     Reason = "AssistantRemoved"
	PodRemoved           Reason = "PodRemoved"
	ClaimOrphaned        Reason = "ClaimOrphaned"
	InvalidCleanupPolicy Reason = "InvalidCleanupPolicy"
	WouldAdoptClaim      Reason = "WouldAdoptClaim"
	WouldDeleteClaim     Reason = "WouldDeleteClaim"
	WouldFreeClaim       Reason = "WouldFreeClaim"
	WouldRemoveAssistant Reason = "WouldRemoveAssistant"
	WouldRemovePod       Reason = "WouldRemovePod"
)

// Resolution.
const (
	ResolutionRetried    Reason = "ResolutionRetried"
	ResolutionWaiting    Reason = "ResolutionWaiting"
	WouldRetryResolution Reason = "WouldRetryResolution"
)
