package waiting

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/scheduler"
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

// CompareEdit takes two views of the same runs, each under one control alone: as it is, and as edited.
func CompareEdit(before, after *intake.View, edited *concurrency.Control) EditEffect {
	was, will := scheduler.Schedule(before.Snapshot), scheduler.Schedule(after.Snapshot)
	current := currentGroups(Observe(after).Groups())
	running, waiting := countRuns(current)
	return EditEffect{
		Starts: countNew(was.Starts, will.Starts), Cancels: countNew(was.Cancels, will.Cancels),
		Oversized:    countNew(tooLarge(was.Waits), tooLarge(will.Waits)),
		KeysNotFound: keysNotFound(edited, current), Runs: int(running + waiting),
	}
}

func tooLarge(waits []scheduler.Verdict) []scheduler.Verdict {
	return slices.DeleteFunc(waits, func(wait scheduler.Verdict) bool { return wait.Reason != scheduler.TooLarge })
}

func countNew(before, after []scheduler.Verdict) int {
	runs := sets.New[types.UID]()
	for _, verdict := range after {
		runs.Insert(verdict.Ticket.ID)
	}
	for _, verdict := range before {
		runs.Delete(verdict.Ticket.ID)
	}
	return len(runs)
}
