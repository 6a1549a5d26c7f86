package waiting

import (
	"sync"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/run"
)

// maxRemovals ends the tries at a run whose updates are refused.
const maxRemovals = 5

// Observe must be told of each change to a run. It looks for a line that has outlived the hold,
// as when a user cancels a TaskRun, starts a run while the webhook is down, or Tekton writes back a stale copy.
// Old is nil for a run that is new to the informer.
func (b *Board) Observe(old, current *run.Run) {
	if current == nil || !isLeftover(current) || (old != nil && isLeftover(old)) {
		return
	}
	b.observed.add(newRunState(current))
}

// inbox has the leftovers that no round has seen yet. It has a lock of its own, since a watch waits for it and a round takes long.
type inbox struct {
	mu   sync.Mutex
	runs []*runState
}

func (i *inbox) add(state *runState) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.runs = append(i.runs, state)
}

func (i *inbox) takeAll() []*runState {
	i.mu.Lock()
	defer i.mu.Unlock()
	runs := i.runs
	i.runs = nil
	return runs
}

func isLeftover(r *run.Run) bool {
	_, hasLine := r.Annotations[v1alpha1.AnnotationWaiting]
	wasHeld := r.Released() || r.Labels[v1alpha1.LabelHeld] == run.True || r.GateIsClosed()
	return hasLine && wasHeld && !r.SpecStatus.Pending() && !r.Held()
}

func (b *Board) removeLeftovers(find occupancy.Finder, now time.Time) []Notice {
	for _, state := range b.observed.takeAll() {
		b.leftovers[state.owner.UID] = state
	}
	var notices []Notice
	for uid, state := range b.leftovers {
		switch r := find(state.namespace, state.owner); {
		case r == nil || !isLeftover(r) || state.repeats >= maxRemovals:
			delete(b.leftovers, uid)
		case state.mayWrite(b.hash(Line{}), now):
			notices = append(notices, Notice{Run: r})
		}
	}
	return notices
}
