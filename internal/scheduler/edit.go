package scheduler

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/concurrency"
)

// EditEffect is what an edit of a control would do to the current runs.
type EditEffect struct {
	// Starts counts the runs that the control would no longer hold, and Cancels those that it would cancel.
	Starts, Cancels int
	// Oversized counts the runs that would come to ask for more than the whole capacity.
	Oversized int
	// KeysNotFound are grouping keys that none of the control's Runs would have.
	KeysNotFound []string
	Runs         int
}

// CompareEdit takes two snapshots of the same runs, each under one control alone: as it is, and as edited.
func CompareEdit(before, after *Snapshot, edited *concurrency.Control) EditEffect {
	was, will := Schedule(before), Schedule(after)
	var effect EditEffect
	anyway := map[types.UID]Action{}
	for _, action := range was.Actions {
		anyway[action.Run.UID] = action
	}
	for _, action := range will.Actions {
		switch old, isDue := anyway[action.Run.UID]; {
		case isDue && old.Starts() == action.Starts(), action.Reason == ReasonFetchFailed:
		case action.Starts():
			effect.Starts++
		default:
			effect.Cancels++
		}
	}
	wasOversized := sets.New[types.UID]()
	for _, wait := range was.Waits {
		if wait.IsOversized() {
			wasOversized.Insert(wait.uid)
		}
	}
	for _, wait := range will.Waits {
		if wait.IsOversized() && !wasOversized.Has(wait.uid) {
			effect.Oversized++
		}
	}
	current := currentGroups(Observe(after).Groups)
	running, waiting := countRuns(current)
	effect.KeysNotFound, effect.Runs = keysNotFound(edited, current), int(running+waiting)
	return effect
}
