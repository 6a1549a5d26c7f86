package scheduler

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/run"
)

// A run that was created while no webhook answered has no arrival stamp, and its creationTimestamp
// has only the second. Within that second, runs are in the order in which a watch reported them.
// A Pending run that its creator starts while no webhook answers arrives when the watch reports that.

// Creation is a run's place among those whose creation one watch has reported.
type Creation struct {
	// Sequence counts from 1. Zero means that the creation was not seen.
	Sequence uint64
	// NotBefore is the latest arrival of the runs that were stored before it.
	NotBefore time.Time
	// MissedStart is when the watch reported that the run's creator had started it, if no webhook stamped that.
	MissedStart time.Time
}

// Next is the Creation of the run that is stored after r, whose own is c.
func (c Creation) Next(r *run.Run) Creation {
	c.Sequence++
	// A stamp from the future would spoil the order until that time.
	if arrived := r.Arrived(); arrived.After(c.NotBefore) && arrived.Unix() <= r.Created.Unix() {
		c.NotBefore = arrived
	}
	return c
}

// SetCreation refines the place of a run that has no stamp of its arrival.
func (p *RunInfo) SetCreation(c Creation) {
	p.sequence = c.Sequence
	switch {
	case !c.MissedStart.IsZero():
		p.Arrived, p.stamped, p.arrivedByWatch = c.MissedStart, false, true
	case !p.stamped && c.NotBefore.Truncate(time.Second).Equal(p.Run.Created):
		p.Arrived = c.NotBefore
	}
}

// sortedByArrival copies out the times first, since following a pointer in each comparison takes several times as long.
func sortedByArrival(runs []*RunInfo) []*RunInfo {
	type keyed struct {
		micros int64
		info   *RunInfo
	}
	keys := make([]keyed, len(runs))
	for i, info := range runs {
		keys[i] = keyed{info.Arrived.UnixMicro(), info}
	}
	slices.SortFunc(keys, func(a, b keyed) int {
		if a.micros != b.micros {
			return cmp.Compare(a.micros, b.micros)
		}
		return compareArrival(a.info, b.info)
	})
	sorted := make([]*RunInfo, len(keys))
	for i, key := range keys {
		sorted[i] = key.info
	}
	return sorted
}

// compareArrival is the one total order of runs.
func compareArrival(a, b *RunInfo) int {
	if order := a.Arrived.Compare(b.Arrived); order != 0 {
		return order
	}
	return cmp.Or(a.Run.Created.Compare(b.Run.Created), cmp.Compare(a.sequence, b.sequence), run.CompareCreation(a.Run, b.Run))
}

// areKnownToBeNewer reports whether runs that compareArrival puts after p, given newest first, really came after it.
func areKnownToBeNewer(newer []*member, p *RunInfo) bool {
	// A watch that lags makes a run look newer than it is.
	if slices.ContainsFunc(newer, func(other *member) bool { return other.arrivedByWatch && other.sequence < p.sequence }) {
		return false
	}
	for _, other := range slices.Backward(newer) {
		if other.Arrived.Unix() != p.Arrived.Unix() {
			break
		}
		byStamps := other.stamped && p.stamped
		byWatch := p.sequence != 0 && other.sequence > p.sequence
		if !byStamps && !byWatch {
			return false
		}
	}
	return true
}

// creations remembers the Creation of each unfinished PipelineRun. It has a lock of its own, since a watch waits for it.
type creations struct {
	mu    sync.Mutex
	next  Creation
	byUID map[types.UID]Creation
}

// ObserveWatch must be told of each version of a PipelineRun that a watch reports, in order. A standby does that too.
// Old is nil for a creation.
func (c *Cache) ObserveWatch(old, r *run.Run, now time.Time) {
	isStartedByItsCreator := old != nil && old.UserPending() && !r.UserPending() && !r.SpecStatus.Cancels()
	if old != nil && !isStartedByItsCreator {
		return
	}
	c.creations.mu.Lock()
	defer c.creations.mu.Unlock()
	if c.creations.byUID == nil {
		c.creations.next, c.creations.byUID = Creation{Sequence: 1}, map[types.UID]Creation{}
	}
	creation := c.creations.next
	if isStartedByItsCreator && r.Arrived().Equal(old.Arrived()) {
		creation.MissedStart = now
		c.creations.next.NotBefore = slices.MaxFunc([]time.Time{now, creation.NotBefore}, time.Time.Compare)
	}
	c.creations.byUID[r.UID] = creation
	c.creations.next = c.creations.next.Next(r)
}

// ObserveEnd must be told of each PipelineRun that finishes or is deleted.
func (c *Cache) ObserveEnd(r *run.Run) {
	c.creations.mu.Lock()
	defer c.creations.mu.Unlock()
	delete(c.creations.byUID, r.UID)
}

func (c *creations) of(uid types.UID) Creation {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byUID[uid]
}
