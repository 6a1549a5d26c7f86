package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/concurrency"
)

// mayBeCancelled reports whether a queue's bounds apply to the run now.
func (m *member) mayBeCancelled() bool { return m.isQueued() && !m.frozen }

// isQueued reports whether the run counts towards a queue's length.
func (m *member) isQueued() bool {
	return m.state == waiting && !m.tentative && !m.isFetching() && !m.wasReleased() && !m.lacksAssistant && !m.isUnranked()
}

// isAboutToStart reports whether the run has room, and waits only to learn whether another run goes first.
func (c *cycle) isAboutToStart(m *member) bool {
	return c.waitsOnlyForOlderFetch(m) || m.waitsForOthersRules() && m.isInLine() && c.fitsItsQueues(m)
}

// expire cancels the runs that have waited out a queue's timeout, and still cannot start.
func (c *cycle) expire() {
	for _, m := range c.members {
		for _, e := range m.queues {
			control := e.group.Control
			if control.Timeout == 0 || !m.mayBeCancelled() {
				continue
			}
			if _, lacksQuota := m.lacksQuota(); lacksQuota {
				continue
			}
			if deadline := m.Arrived.Add(control.Timeout + m.record.excused(c.Now)); deadline.After(c.Now) {
				c.wakeAt(deadline)
			} else if !c.isAboutToStart(m) {
				c.cancelWaiting(m, control, ReasonQueueTimeout, fmt.Sprintf("waited for the queue's timeout of %s", control.Timeout))
			}
		}
	}
}

// excuse stops the timeout's clock for the runs that are paused or wait for quota or a slow fetch, and starts it again for the others.
func (c *cycle) excuse() {
	for _, m := range c.members {
		if m.state != waiting || len(m.queues) == 0 && !m.isFetching() {
			continue
		}
		if record := m.currentRecord(); record.excusedFrom(c.excusedSince(m), m.pausedBy != nil, c.Now) {
			m.newRecord = new(record)
		}
	}
}

// excusedSince is zero for a run whose wait counts. It looks back as far as is known, since this leader may be new.
func (c *cycle) excusedSince(m *member) time.Time {
	if m.pausedBy != nil && !m.pausedBy.Control.Deleted {
		return slices.MaxFunc([]time.Time{m.Arrived, m.pausedBy.Control.Since}, time.Time.Compare)
	}
	if since := c.waitsForFetchSince(m); !since.IsZero() {
		slowFrom := since.Add(m.briefFetch())
		if !slowFrom.After(c.Now) {
			return since
		}
		c.wakeAt(slowFrom)
	}
	switch _, lacksQuota := m.lacksQuota(); {
	case lacksQuota && c.New.Has(m.Run.UID) && m.record.ExcusedSeconds == 0:
		return m.Arrived
	case lacksQuota, m.lacksAssistant, m.pausedBy != nil:
		return c.Now
	default:
		return time.Time{}
	}
}

// waitsForFetchSince is zero unless the run waits for its own fetch, or has a timeout and waits only for an older run's.
func (c *cycle) waitsForFetchSince(m *member) time.Time {
	switch {
	case m.isFetching():
		return m.fetchingSince
	case m.shortestTimeout() > 0 && c.waitsOnlyForOlderFetch(m):
		// It may have waited for a slot until the latest pass.
		return slices.MaxFunc([]time.Time{m.Arrived, m.fetchedAt, c.Now.Add(-m.briefFetch())}, time.Time.Compare)
	default:
		return time.Time{}
	}
}

// briefFetch is how long a wait for a fetch counts towards the run's timeouts. Most fetches are too quick to be worth a record.
func (m *member) briefFetch() time.Duration {
	return min(cmp.Or(m.shortestTimeout()/4, briefWait), briefWait)
}

// shortestTimeout is that of the queues which the run may wait in, or 0.
func (m *member) shortestTimeout() (shortest time.Duration) {
	for _, memberships := range [][]concurrency.Membership{m.Memberships, m.Undecided} {
		for _, membership := range memberships {
			if timeout := membership.Control.Timeout; timeout > 0 {
				shortest = min(cmp.Or(shortest, timeout), timeout)
			}
		}
	}
	return shortest
}

// trim cancels the oldest runs of the lowest priority, in a queue that is still too long after the starts.
func (c *cycle) trim() {
	for _, g := range c.groups {
		control := g.Control
		if control.MaxLength == concurrency.Unbounded {
			continue
		}
		queue := slices.DeleteFunc(slices.Clone(g.entries), func(e *entry) bool { return !e.queuesHere || !e.isQueued() })
		// The group has room, and nobody knows yet how many of these runs will have to wait.
		if slices.ContainsFunc(queue, func(e *entry) bool { return c.isAboutToStart(e.member) }) {
			continue
		}
		slices.SortStableFunc(queue, compareWorth)
		for _, e := range queue[:max(len(queue)-control.MaxLength, 0)] {
			if e.mayBeCancelled() && !e.succeeds() && e.arrivedIn(g) {
				c.cancelWaiting(e.member, control, ReasonQueueFull, whyTrimmed(e, queue[len(queue)-1]))
			}
		}
	}
}

// isUnlikelyToStart is true of a run that is too large, or whose definition is missing. It pushes no other out of a queue.
func (m *member) isUnlikelyToStart() bool { return m.LacksDefinition || m.oversized != nil }

// compareWorth puts first the run that is cancelled first.
func compareWorth(a, b *entry) int {
	switch {
	case a.isUnlikelyToStart() == b.isUnlikelyToStart():
		return cmp.Compare(a.priority, b.priority)
	case a.isUnlikelyToStart():
		return -1
	default:
		return 1
	}
}

func whyTrimmed(e, kept *entry) string {
	control := e.group.Control
	why := fmt.Sprintf("the queue's maxLength is %d", control.MaxLength)
	switch {
	case kept == e, e.isUnlikelyToStart():
		return why
	case kept.priority > e.priority:
		return fmt.Sprintf("%s, and %s %s has a higher priority", why, control.Kind, kept.Run.Name)
	default:
		return fmt.Sprintf("%s, and %s %s is newer", why, control.Kind, kept.Run.Name)
	}
}
