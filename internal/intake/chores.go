package intake

import (
	"time"

	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// markerGrace is how long whoever has marked a run as cancelled is given to set its spec.status.
const markerGrace = 5 * time.Second

// Chore is a write that one run needs, whatever the other runs do. A verdict to start or cancel that run goes before it.
type Chore struct {
	*RunInfo

	Kind ChoreKind
	// Cancelled is the run above this one that usher has cancelled, if that is the cause.
	Cancelled *run.Run
}

// ChoreKind is what a chore does.
type ChoreKind uint8

const (
	// FinishCancel carries out a cancel that a user has requested, or whose writer has stopped after the mark.
	FinishCancel ChoreKind = iota
	// CancelAtGate ends a run that has been cancelled gracefully, and whose finally tasks its gate refuses.
	CancelAtGate
	// CancelOverlooked ends a child that Tekton overlooked when usher cancelled a run above it.
	CancelOverlooked
	// CancelHeldTask ends a task that has not started, of a run that usher has stopped.
	CancelHeldTask
	// CancelUnwanted ends a child pipeline that has not started, of a run that has ended or been cancelled.
	CancelUnwanted
	// LeaveFetchToTekton hands on a run whose Pipeline usher has failed to fetch. It takes no slot.
	LeaveFetchToTekton
)

func (b *builder) addChore(state *runState) {
	if state.conditions.backsOff {
		return
	}
	info, r := state.info, state.info.Run
	chore := Chore{RunInfo: info}
	switch {
	case b.isLeftover(r):
		leftover := b.tree.Leftovers[r.UID]
		if chore.Kind, chore.Cancelled = CancelHeldTask, leftover.Cancelled; leftover.IsOverlooked {
			chore.Kind = CancelOverlooked
		} else if leftover.IsUnwanted {
			chore.Kind = CancelUnwanted
		}
	case info.isHalfCancelled():
		if r.CancelMark != nil && b.awaitedUntil(r.CancelMark.LastTransitionTime.Add(markerGrace)) != overdue {
			return
		}
		chore.Kind = FinishCancel
	case info.isStuckAtGate() && !b.tree.Active.Has(r.UID):
		chore.Kind = CancelAtGate
	case state.hasFailedToFetch():
		chore.Kind = LeaveFetchToTekton
	default:
		return
	}
	b.out.Chores = append(b.out.Chores, chore)
}

// isLeftover reports whether usher cancels the run, since it has cancelled one above it.
func (b *builder) isLeftover(r *run.Run) bool {
	_, found := b.tree.Leftovers[r.UID]
	return found && b.mayClearUp(r)
}

func (p *RunInfo) isHalfCancelled() bool {
	return p.Run.Cancelling() && !p.Run.Deleting && !p.Run.ManagedElsewhere
}

func (s *runState) hasFailedToFetch() bool {
	hasFailed := s.info.AwaitsDefinition && s.definition.State == definition.Failed && s.info.Run.SpecStatus.Pending()
	return hasFailed && s.conditions.state == scheduler.Waiting && s.ticket.Gate(scheduler.Paused) == nil
}
