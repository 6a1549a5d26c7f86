package intake

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/times"
)

// A run that was created while no webhook answered has no arrival stamp, and its creationTimestamp
// has only the second. Within that second, runs are in the order in which a watch reported them.
// A Pending run that its creator starts while no webhook answers arrives when the watch reports that.

// creation is a run's place among those whose creation one watch has reported.
type creation struct {
	// sequence counts from 1. Zero means that the creation was not seen.
	sequence uint64
	// notBefore is the latest arrival of the runs that were stored before it.
	notBefore time.Time
	// missedStart is when the watch reported that the run's creator had started it, if no webhook stamped that.
	missedStart time.Time
}

// after is the creation of the run that is stored after r, whose own is c.
func (c creation) after(r *run.Run) creation {
	c.sequence++
	// A stamp from the future would spoil the order until that time.
	if arrived := r.Arrived(); arrived.After(c.notBefore) && arrived.Unix() <= r.Created.Unix() {
		c.notBefore = arrived
	}
	return c
}

// refine places a run that has no stamp of its arrival.
func (c creation) refine(arrival *scheduler.Arrival) {
	arrival.Sequence = c.sequence
	switch {
	case !c.missedStart.IsZero():
		arrival.At, arrival.IsStamped, arrival.IsByWatch = c.missedStart, false, true
	case !arrival.IsStamped && c.notBefore.Truncate(time.Second).Equal(arrival.Created):
		arrival.At = c.notBefore
	}
}

// creations remembers the creation of each unfinished PipelineRun. It has a lock of its own, since a watch waits for it.
type creations struct {
	mu    sync.Mutex
	next  creation
	byUID map[types.UID]creation
}

// ObserveWatch must be told of each version of a PipelineRun that a watch reports, in order. A standby does that too.
// Old is nil for a creation.
func (in *Intake) ObserveWatch(old, r *run.Run, now time.Time) {
	isStartedByItsCreator := old != nil && old.UserPending() && !r.UserPending() && !r.SpecStatus.Cancels()
	if old != nil && !isStartedByItsCreator {
		return
	}
	in.creations.mu.Lock()
	defer in.creations.mu.Unlock()
	if in.creations.byUID == nil {
		in.creations.next, in.creations.byUID = creation{sequence: 1}, map[types.UID]creation{}
	}
	own := in.creations.next
	if isStartedByItsCreator && r.Arrived().Equal(old.Arrived()) {
		own.missedStart = now
		in.creations.next.notBefore = times.Latest(now, own.notBefore)
	}
	in.creations.byUID[r.UID] = own
	in.creations.next = in.creations.next.after(r)
}

// ObserveEnd must be told of each PipelineRun that finishes or is deleted.
func (in *Intake) ObserveEnd(r *run.Run) {
	in.creations.mu.Lock()
	defer in.creations.mu.Unlock()
	delete(in.creations.byUID, r.UID)
}

func (c *creations) of(uid types.UID) creation {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byUID[uid]
}
