package scheduler

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/units"
)

// Decision is what to do now. Each waiting ticket has one verdict.
type Decision struct {
	// Starts are in their order. A Starting ticket is among them if its release may be sent again.
	Starts, Cancels []Verdict
	// Waits are oldest first.
	Waits []Verdict
	// Audits are what the controls in Audit mode would have done.
	Audits []Verdict
	// Groups are as they will be once the starts and the cancels are stored.
	Groups []*Group
	// Front has the waiting runs whose needs follow from their pods, and that are near the front of a queue.
	// Outdated has those whose turn has come, and that must be measured again first.
	Front, Outdated []*Ticket
	// Next is when the decision changes by time alone. Zero is never.
	Next time.Time
}

// Verdict is what becomes of one ticket, and why.
type Verdict struct {
	Ticket *Ticket
	Cause
	// Record is nil unless it has changed. The next snapshot must have it on the ticket.
	Record *Record
}

// Cause has no Reason for an ordinary start, and none for a wait that no control is behind.
type Cause struct {
	Reason Reason
	// Group is the one that the cause lies in, if any.
	Group string
	// Need is the one that has no room, under Full and TooLarge.
	Need Need
	// Shortage is set under NoQuota.
	Shortage *quota.Shortage
	// Other is the run that stays in this one's place, under Superseded and QueueFull.
	Other *Ticket
	// Circle has the runs that wait for each other, under Deadlock.
	Circle *Circle
	// CancelsAt is when a run that is TooLarge will be cancelled, if it will.
	CancelsAt time.Time
}

// Reason is the kind of a cause.
type Reason string

// The reasons of waits, besides those of gates.
const (
	Full     Reason = "Full"
	TooLarge Reason = "TooLarge"
	NoQuota  Reason = "NoQuota"
	// Reserved means that the free room is another run's, and OutOfOrder that a strict order puts another first.
	Reserved   Reason = "Reserved"
	OutOfOrder Reason = "OutOfOrder"
	// OlderFetch is the fetch of a run that may be ahead of this one.
	OlderFetch Reason = "OlderFetch"
	// OlderRun is a PipelineRun that keeps its turn while it has yet to reach its task.
	OlderRun Reason = "OlderRun"
	// FetchingTasks is a run whose needs depend on remote Tasks that are being fetched. Those of one that is FarBack are not yet.
	FetchingTasks Reason = "FetchingTasks"
	FarBack       Reason = "FarBack"
	// InDoubt is a wait of a moment, for facts about this run or another. Nothing true can be said of it.
	InDoubt Reason = "InDoubt"
)

// The reasons of cancels.
const (
	Superseded      Reason = "Superseded"
	QueueFull       Reason = "QueueFull"
	QueueTimeout    Reason = "QueueTimeout"
	ExceedsCapacity Reason = "ExceedsCapacity"
	// Deadlock is given to a waiting ticket, and is meant for its holder.
	Deadlock Reason = "Deadlock"
)

// HandoverTimedOut is the reason of a start beside a run that has not stopped in time.
const HandoverTimedOut Reason = "HandoverTimedOut"

// Group is the runs that share a limit and a capacity.
type Group struct {
	ID string
	// Used has what the running runs hold of each resource in the policy's Capacity.
	Used []units.Amount
	// Running have the slots. Both are oldest first.
	Running, Waiting []*Ticket
	// Sharing have started, and use the slot of one that is Running.
	Sharing []*Ticket
	// Expected keep their turns.
	Expected []*Ticket
	// Names has the name of each started run's slot, if the slots have names.
	Names map[types.UID]string
	// Reserving are the waiting runs whose reservations are in force here.
	Reserving []*Ticket
}
