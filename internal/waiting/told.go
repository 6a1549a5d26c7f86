package waiting

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// Told remembers the runs that an Event has told why they wait. That is said once, and the Board keeps the cause current.
// A wait for a fetch comes before that, and has an Event of its own. The zero value has told none.
type Told struct {
	mu   sync.Mutex
	last map[types.UID]scheduler.Reason
}

// News returns the waits that are due an Event, and notes that they get one.
func (t *Told) News(q *Queues, find occupancy.Finder) (news []Wait) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last == nil {
		t.last = map[types.UID]scheduler.Reason{}
	}
	for i := range q.decision.Waits {
		verdict := &q.decision.Waits[i]
		last, reason := t.last[verdict.Ticket.ID], verdict.Reason
		if reason == scheduler.Stalled {
			reason = scheduler.Fetching
		}
		mayHaveNews := last == "" || last == scheduler.Fetching || last == scheduler.OlderFetch
		if !mayHaveNews || reason == last || !hasCause(reason) || isInDoubt(verdict) {
			continue
		}
		wait := q.waitOf(verdict)
		// A line is written after the Event, so an earlier leader has told a run that shows this very cause.
		if LineOn(wait.Run).Why != lineOf(wait).Why {
			news = append(news, wait)
		}
		// A run that has ended since the decision may have been forgotten already.
		if r := find(wait.Run.Namespace, wait.Run.AsOwner()); r != nil && !r.Finished() {
			t.last[r.UID] = reason
		}
	}
	return news
}

// Forget must be told of each run that finishes or is deleted.
func (t *Told) Forget(uid types.UID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.last, uid)
}
