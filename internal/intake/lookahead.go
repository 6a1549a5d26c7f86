package intake

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/plan"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/times"
)

// The caches keep no run's tasks. Under slotPer PipelineRun they are read once for each started run, to learn which will join a group.

const (
	// ownPlanPatience is how long a task waits for that. If it has to start without, its run keeps the slot until it ends.
	ownPlanPatience = 5 * time.Second
	// olderPlanPatience is how long it waits for an older run's, which includes the fetch of that run's Pipeline.
	olderPlanPatience = 25 * time.Second
)

// Lookahead asks for the plan.Summary of a started PipelineRun under some controls. It must end in RecordLookahead.
type Lookahead struct {
	Run      *run.Run
	Facts    concurrency.Facts
	Controls []*concurrency.Control

	state *lookahead
}

// lookahead is what is remembered of that, until one of the controls changes.
type lookahead struct {
	assume.Attempt

	controls []*concurrency.Control
	since    time.Time
	// summary is nil until the answer has come.
	summary *plan.Summary
}

// RecordLookahead notes the answer to a Lookahead, or with nil that it must be asked for again.
func (in *Intake) RecordLookahead(asked Lookahead, answer *plan.Summary, now time.Time) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.Touch(asked.Run.Namespace)
	if asked.state.summary = answer; answer == nil {
		asked.state.Fail(now)
	}
}

func (b *builder) addLookahead(state *runState) {
	r := state.info.Run
	if len(b.perRun) == 0 || r.Kind != run.PipelineRun || state.parent != nil || !b.mayCreateTasks(state.info) || r.ManagedElsewhere {
		state.lookahead = nil
		return
	}
	if state.lookahead == nil || !slices.Equal(state.lookahead.controls, b.perRun) {
		state.lookahead = &lookahead{controls: b.perRun, since: b.now}
	}
	b.out.plans[r.UID], b.started = state.lookahead.summary, append(b.started, state)
	switch own := state.lookahead; {
	case own.summary != nil, !r.Resolved:
	case own.IsDue(b.now):
		b.out.Lookaheads = append(b.out.Lookaheads, Lookahead{Run: r, Facts: b.facts(), Controls: b.perRun, state: own})
	default:
		b.wakeAt(own.RetryAt)
	}
}

// mayCreateTasks is true of a started run, and after its end while a child pipeline goes on. Tekton's cancel reaches none.
func (b *builder) mayCreateTasks(root *RunInfo) bool {
	goesOn := func(child *run.Run) bool { return child.Kind == run.PipelineRun && !child.HasEnded() }
	return root.shown.HasSlot() || root.hasEnded && !root.Run.Deleting && slices.ContainsFunc(b.source.ChildrenOf(root.Run), goesOn)
}

// awaitsPlan is true for a moment of a task that is about to take a slot for its run.
func (b *builder) awaitsPlan(state *runState) bool {
	root := state.root()
	takesRunsSlot := func(m concurrency.Membership) bool { return m.Control.SlotPerHolder && !m.Control.IsAudit() }
	if root == state || !state.info.IsHeld() || !slices.ContainsFunc(state.info.Memberships, takesRunsSlot) {
		return false
	}
	if root.lookahead == nil || root.lookahead.summary != nil {
		return false
	}
	return b.awaitedUntil(times.Latest(root.lookahead.since, state.info.Arrival.At).Add(ownPlanPatience)) == keepingTurn
}

// addTurns keeps a started run's place in the groups that it is known to have a task in.
func (b *builder) addTurns(root *runState) {
	summary := root.lookahead.summary
	if summary == nil {
		for _, c := range b.perRun {
			if c.KeepsTurns() && b.awaitedUntil(root.lookahead.since.Add(olderPlanPatience)) == keepingTurn {
				b.amend(root).Turns = append(b.amend(root).Turns, scheduler.Turn{Policy: c.ID})
			}
		}
		return
	}
	for _, expected := range summary.Expected {
		group := root.info.GroupID(expected.Membership)
		if !expected.IsCertain || !expected.Control.KeepsTurns() || !b.mayStillJoin(root.info.Run, expected.Path, group) {
			continue
		}
		ticket, awaits := b.amend(root), upstreamOf(summary, []string{expected.Path}, b.awaited[root])
		if i := slices.IndexFunc(ticket.Turns, func(t scheduler.Turn) bool { return t.Group == group }); i >= 0 {
			// Any one of its tasks there ends the turn, by taking the slot.
			ticket.Turns[i].Awaits = slices.DeleteFunc(ticket.Turns[i].Awaits, func(uid types.UID) bool { return !slices.Contains(awaits, uid) })
			continue
		}
		ticket.Turns = append(ticket.Turns, scheduler.Turn{
			Policy: expected.Control.ID, Group: group, Priority: expected.Priority, Awaits: awaits,
		})
	}
}
