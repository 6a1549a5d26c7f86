package scheduler

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// lastPodGrace is how long a running run that is deleted keeps its slot with no pod in sight.
// Tekton may be creating one for it at that very moment.
const lastPodGrace = 2 * time.Second

// addGrace gives a run that has just been deleted its lastPodGrace, whether or not a finalizer keeps it.
func (b *builder) addGrace(state *runState) {
	if state.occupies && state.info.Run.Deleting {
		state.graceUntil = b.out.Now.Add(lastPodGrace)
	}
	state.occupies = !state.info.ended && b.out.stateOf(state.info).hasSlot()
	if state.graceUntil.After(b.out.Now) {
		b.out.HasActiveDependents.Insert(state.info.uid)
		b.wakeAt(state.graceUntil)
	}
}

// addTombstones adds the deleted runs that are known only by the labels on their tasks and pods. It returns those that have a slot.
func (b *builder) addTombstones(tombstones []*run.Run) sets.Set[types.UID] {
	withSlot := sets.New[types.UID]()
	facts := concurrency.Facts{NamespaceLabels: b.namespace.Labels, Tekton: b.state.tekton}
	for _, r := range tombstones {
		if !b.holds(r) {
			continue
		}
		assignment := concurrency.AssignTombstone(r, facts, b.out.Index)
		info := NewRunInfo(r, assignment, cmp.Or(b.state.runs[r.UID], &runState{}).rememberedDemands(assignment, r, facts)...)
		b.out.Runs = append(b.out.Runs, info)
		if info.TakesSlot() {
			withSlot.Insert(r.UID)
		}
	}
	return withSlot
}

// forgetTheRest drops the runs that this snapshot has not met, except for those within their lastPodGrace.
func (b *builder) forgetTheRest() {
	for uid, state := range b.state.runs {
		if state.snapshot == b.state.snapshots {
			continue
		}
		if state.occupies && b.isDeleted(state.info.Run) {
			state.graceUntil = b.out.Now.Add(lastPodGrace)
		}
		state.occupies = false
		// If one of its pods is in sight, a tombstone stands for it, and needs its record.
		hasTombstone := b.out.HasActiveDependents.Has(uid)
		if !state.graceUntil.After(b.out.Now) {
			if !hasTombstone {
				delete(b.state.runs, uid)
			}
			continue
		}
		b.wakeAt(state.graceUntil)
		if !hasTombstone {
			last := state.info.Run.Clone()
			last.Deleting = true
			b.assign(last, state, nil)
			b.out.HasActiveDependents.Insert(uid)
			b.out.Runs = append(b.out.Runs, state.info)
		}
	}
}

func (b *builder) isDeleted(r *run.Run) bool {
	found := b.source.Find(r.Namespace, r.AsOwner())
	return found == nil || found.Deleting
}
