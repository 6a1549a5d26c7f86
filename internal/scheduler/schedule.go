package scheduler

import (
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/run"
)

// Reason is why a run is written to.
type Reason string

// The reasons. Those of cancels are also the reasons of their Events.
const (
	ReasonSlotFree        Reason = "SlotFree"
	ReasonUngoverned      Reason = "Ungoverned"
	ReasonSuperseded      Reason = "Superseded"
	ReasonQueueFull       Reason = "QueueFull"
	ReasonQueueTimeout    Reason = "QueueTimeout"
	ReasonExceedsCapacity Reason = "ExceedsCapacity"
	ReasonLeftGoing       Reason = "LeftGoing"
	// These two finish a cancel that was decided elsewhere.
	ReasonCancelledByHand Reason = "CancelledByHand"
	ReasonCancelResumed   Reason = "CancelledByUsher"
	// ReasonFetchFailed leaves the fetch of a held run's Pipeline to Tekton. The run gets no slot, and stays held at its gate.
	ReasonFetchFailed Reason = "FetchFailed"
	// ReasonRecheck writes nothing. The run is only read, to learn whether a release that got no answer was stored.
	ReasonRecheck Reason = "Recheck"
)

// Action is one write to a run.
type Action struct {
	Run     *run.Run
	Change  run.Change
	Reason  Reason
	Message string
	// Released is set if the action Starts its run.
	Released *RunInfo
}

// Starts reports whether the action releases its run.
func (a Action) Starts() bool { return a.Reason == ReasonSlotFree || a.Reason == ReasonUngoverned }

// Decision is what to do now. Its groups and waits describe the partition once its actions are done.
type Decision struct {
	// Actions has the starts first, in their order.
	Actions []Action
	Errands

	Waits  []Wait
	Groups []*Group
	Audits []Audit
	// Problems are new in this decision.
	Problems []Problem
	// Next is when the decision changes by time alone. Zero is never.
	Next time.Time

	records []changedRecord
}

// Schedule decides which runs to start and which to cancel.
func Schedule(snapshot *Snapshot) Decision {
	c := newCycle(snapshot)
	c.finishCancels()
	c.freeFromGates()
	c.supersede()
	c.leaveFetchesToTekton()
	c.refuseOversized()
	c.start()
	c.expire()
	c.trim()
	c.excuse()
	records := c.changedRecords()
	actions, errands := slices.Concat(c.starts, c.cancels, snapshot.leftGoing), snapshot.Errands
	errands.Notes = withoutOvertaken(errands.Notes, actions)
	return Decision{
		Actions:  actions,
		Errands:  errands,
		Audits:   c.audit(),
		Waits:    c.waits(),
		Groups:   c.report(),
		Problems: snapshot.problems,
		Next:     c.next,
		records:  records,
	}
}

// Observe describes the groups as they are now, and decides nothing.
func Observe(snapshot *Snapshot) Decision {
	c := newCycle(snapshot)
	c.countUsage()
	observed := Decision{Waits: c.waits(), Groups: c.report()}
	for _, g := range observed.Groups {
		g.Waiting = g.Ranked()
	}
	return observed
}
