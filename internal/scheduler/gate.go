package scheduler

import (
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// A PipelineRun that has started and has no task yet can still wait, at its gate: see package run. It is then held like any other.
//
//	missed by the webhook ──────────┐
//	its Pipeline left to Tekton ────┼──► at its gate ──► released, with the gate open
//	released, and its fetch stalls ─┘

const (
	// gateGrace is how long a run keeps its slots after its gate was closed. Tekton may not have seen that, and be creating a task.
	gateGrace = 2 * time.Second
	// briefWait at a gate is not worth the write that takes it off the run's timeouts.
	briefWait = 5 * time.Second
)

// isAtGate is true of a run that is held although its spec.status is not Pending.
func (p *RunInfo) isAtGate() bool { return p.shown == waiting && !p.Run.SpecStatus.Pending() }

// wasReleased is true of a run that is back at its gate. It has waited its turn once, so no bound of a queue applies to it.
func (p *RunInfo) wasReleased() bool { return p.isAtGate() && !p.Missed && p.Run.Released() }

// isStuckAtGate is true of a run that has been cancelled gracefully, and whose finally tasks the gate refuses.
func (p *RunInfo) isStuckAtGate() bool {
	r := p.Run
	return r.SpecStatus.Graceful() && !p.ended && r.IsBeforeGate() && (p.Missed || r.GateIsClosed())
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
	return found && !at.After(b.out.Now)
}

// gateChange is what a started PipelineRun's gate needs, apart from the release that opens it.
func (b *builder) gateChange(info *RunInfo) (change run.Change) {
	r := info.Run
	if r.Kind != run.PipelineRun || r.SpecStatus.Pending() || r.SpecStatus.Abrupt() || r.ManagedElsewhere || info.ended {
		return change
	}
	switch {
	case info.isStalled && r.GateIsOpen() && wasReleasedInTurn(r) && !b.out.HasActiveDependents.Has(r.UID):
		change.CloseGate(r)
	case r.GateIsOpen(), info.isStuckAtGate(), info.cancelling:
	case !r.Resolved: // Tekton would lose the Pipeline's labels over a write of usher's.
	case info.isAtGate() && info.Missed:
		change = concurrency.HoldAtGate(r, info.Assignment, b.out.Index)
	case info.isAtGate():
		if due := r.Started.Add(r.Timeout / 2); r.Timeout > 0 && !due.After(b.out.Now) {
			change.RestartTimeouts(b.out.Now)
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
func wasReleasedInTurn(r *run.Run) bool {
	return r.Released() && r.Annotations[v1alpha1.AnnotationReleasedBy] == ""
}

// mayGate reports whether the chart's policies may refuse a task in this namespace.
func (b *builder) mayGate() bool {
	return b.gatesMissedRuns && b.out.Index.MayGate(b.namespace.Name, b.namespace.Labels)
}

// addGateGrace keeps a run in its slots while it may have a task after all.
func (b *builder) addGateGrace(state *runState) {
	if info := state.info; info.isAtGate() && b.out.HasActiveDependents.Has(info.uid) {
		b.out.Backoff.Insert(info.uid)
	}
}

// freeFromGates ends the runs that are stuck there.
func (c *cycle) freeFromGates() {
	const why = "cancelled by its user while it waited at its gate, so its finally tasks do not run"
	for _, info := range c.stuck {
		if !c.Backoff.Has(info.uid) && !c.HasActiveDependents.Has(info.uid) {
			c.cancels = append(c.cancels, Action{
				Run: info.Run, Change: concurrency.CancelAtGate(info.Run, why), Reason: ReasonCancelledByHand, Message: why,
			})
		}
	}
}
