package intake

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// A run that has been deleted keeps its slots until its pods have stopped, and for a moment with none in sight.

// followGrace gives a run that has just been deleted its grace, whether or not a finalizer keeps it.
func (b *builder) followGrace(state *runState) {
	if state.grace.HasSlot && state.info.Run.Deleting {
		state.grace.Begin(b.now)
	}
	state.grace.HasSlot = !state.info.hasEnded && b.stateOf(state).HasSlot()
	if until := state.grace.Until(); until.After(b.now) {
		b.tree.Active.Insert(state.info.Run.UID)
		b.wakeAt(until)
	}
}

// addTombstones adds the deleted runs that are known only by the labels on their tasks and pods.
func (b *builder) addTombstones() {
	facts := b.facts()
	for _, r := range b.tree.Tombstones {
		// A tenant can put a live run's UID into a pod's labels.
		if b.holds(r) && b.out.runs[r.UID] == nil {
			assignment := concurrency.AssignTombstone(r, facts, b.partition.Index)
			b.addStopping(newRunInfo(r, assignment, cmp.Or(b.state.runs[r.UID], &runState{}).rememberedDemands(assignment, r, facts)))
		}
	}
}

func (b *builder) addStopping(info *RunInfo) {
	if c := (conditions{state: scheduler.Stopping}); info.needsTicket(c) {
		b.addTicket(info, info.ticket(c))
	} else {
		b.addTicket(info, nil)
	}
}

// addStrayPods asks for the deletion of the pods that go on under finished tasks.
func (b *builder) addStrayPods() {
	takesSlot := func(uid types.UID) bool {
		info := b.out.runs[uid]
		if state := b.state.runs[uid]; info == nil && state != nil {
			info = state.info
		}
		return info != nil && info.TakesSlot()
	}
	for _, stray := range b.tree.StrayPods {
		switch {
		case !stray.Abandoned && !b.mayClearUp(stray.Task):
		// Where no run waits for its slot, an abandoned pod stays for its user to look at, as on plain Tekton.
		case stray.Abandoned && !slices.ContainsFunc(stray.Owners, takesSlot):
			b.Strays.Spare(stray, b.now)
		default:
			isDue, next := b.Strays.IsDue(stray, b.now)
			if b.wakeAt(next); isDue {
				b.out.StrayPods = append(b.out.StrayPods, stray)
			}
		}
	}
}

// forgetTheRest drops the runs that this view has not met, except for those within their grace.
func (b *builder) forgetTheRest() {
	for uid, state := range b.state.runs {
		if state.lastView == b.state.views {
			continue
		}
		if state.grace.HasSlot && b.isDeleted(state.info.Run) {
			state.grace.Begin(b.now)
		}
		state.grace.HasSlot = false
		b.wakeAt(state.grace.Until())
		switch {
		case b.tree.Active.Has(uid): // One of its pods is in sight, so a tombstone stands for it, and needs its record.
		case state.grace.Until().After(b.now):
			last := state.info.Run.Clone()
			last.Deleting = true
			b.assign(last, state, state.above)
			b.addStopping(state.info)
		default:
			delete(b.state.runs, uid)
			b.Writes.Forget(uid)
		}
	}
}

func (b *builder) isDeleted(r *run.Run) bool {
	found := b.source.Find(r.Namespace, r.AsOwner())
	return found == nil || found.Deleting
}
