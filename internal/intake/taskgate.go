package intake

import (
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// A PipelineRun that has started and has no task yet can still wait, at its gate: see package run. It is then held like any other.
// That gate is the admission policy that refuses its tasks, and is no scheduler.Gate.
//
//	missed by the webhook ──────────┐
//	its Pipeline left to Tekton ────┼──► at its gate ──► released, with the gate open
//	released, and its fetch stalls ─┘

// isAtGate is true of a run that is held although its spec.status is not Pending.
func (p *RunInfo) isAtGate() bool { return p.IsHeld() && !p.Run.SpecStatus.Pending() }

// wasReleased is true of a run that is back at its gate. It has waited its turn once, so no bound of a queue applies to it.
func (p *RunInfo) wasReleased() bool { return p.isAtGate() && !p.Missed && p.Run.Released() }

// isStuckAtGate is true of a run that has been cancelled gracefully, and whose finally tasks the gate refuses.
func (p *RunInfo) isStuckAtGate() bool {
	r := p.Run
	return r.SpecStatus.Graceful() && !p.hasEnded && r.IsBeforeGate() && (p.Missed || r.GateIsClosed())
}

// isStalled reports whether a run without tasks waits for a fetch that is being retried, or that hangs.
func (b *builder) isStalled(r *run.Run, assignment concurrency.Assignment) bool {
	if r.Kind != run.PipelineRun || r.SpecStatus != run.StatusNone || r.HasTasks || !r.IsResolving() || !assignment.IsGated() {
		return false
	}
	if b.stalls == nil {
		b.stalls = b.source.StalledFetches(b.namespace.Name)
	}
	at, found := b.stalls[r.UID]
	b.wakeAt(at)
	return found && !at.After(b.now)
}

// gateChange is what a started PipelineRun's gate needs, apart from the release that opens it.
func (b *builder) gateChange(info *RunInfo) (change run.Change) {
	r := info.Run
	if r.Kind != run.PipelineRun || r.SpecStatus.Pending() || r.SpecStatus.Abrupt() || r.ManagedElsewhere || info.hasEnded {
		return change
	}
	switch {
	case info.isStalled && r.GateIsOpen() && wasReleasedInTurn(r) && !b.tree.Active.Has(r.UID):
		change.CloseGate(r)
	case r.GateIsOpen(), info.isStuckAtGate(), info.isHalfCancelled():
	case !r.Resolved: // Tekton would lose the Pipeline's labels over a write of usher's.
	case info.isAtGate() && info.Missed:
		change = concurrency.HoldAtGate(r, info.Assignment, b.partition.Index)
	case info.isAtGate():
		if due := r.Started.Add(r.Timeout / 2); r.Timeout > 0 && !due.After(b.now) {
			change.RestartTimeouts(b.now)
		} else {
			b.wakeAt(due)
		}
	// The policies see a task's labels and not its run's, so they may refuse the tasks of a run that no control selects.
	case r.GateIsClosed() || b.mayGate():
		change.OpenGate(r)
	}
	return change
}

// wasReleasedInTurn is false of a run that someone has started past its limits, or before any control selected it.
func wasReleasedInTurn(r *run.Run) bool { return r.Released() && !r.ReleasedByHand() }

// mayGate reports whether the chart's policies may refuse a task in this namespace.
func (b *builder) mayGate() bool {
	return b.gatesMissedRuns() && b.partition.Index.MayGate(b.namespace.Name, b.namespace.Labels)
}

func (b *builder) gatesMissedRuns() bool {
	return b.options.GatesMissedRuns != nil && b.namespace.Labels != nil && b.options.GatesMissedRuns(b.namespace.Labels)
}
