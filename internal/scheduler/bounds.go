package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/times"
)

// A queue has three bounds: its capacity, its timeout and its length.

// OversizedGrace is how long a new run that NeverFits waits, in case an admin corrects the control.
const OversizedGrace = 5 * time.Minute

// isQueued reports whether the run counts towards a queue's length.
func (m *member) isQueued() bool {
	return m.state == Waiting && !m.Resumes && m.allGates(Gate.leavesItQueued)
}

// mayBeCancelled reports whether a queue's bounds apply to the run now.
func (m *member) mayBeCancelled() bool { return m.isQueued() && len(m.Gates) == 0 }

// cancelsOversizedAt is zero for a run that goes on waiting, since the capacity may be a slip, or 0 while builders are down.
// Each edit of the control gives the admin the whole grace again.
func (e *entry) cancelsOversizedAt() time.Time {
	if e.NeverFitted && e.group.NeverFits(e.needs) {
		return times.Latest(e.Arrival.At, e.group.Since).Add(OversizedGrace)
	}
	return time.Time{}
}

// refuseOversized cancels the new runs that would not fit even in an empty group.
func (c *cycle) refuseOversized() {
	for _, m := range c.members {
		if m.aside != nil && !m.aside.CancelsAt.IsZero() && m.mayBeCancelled() && c.isDue(m.aside.CancelsAt) {
			c.cancel(m, Cause{Reason: ExceedsCapacity, Group: m.aside.Group, Need: m.aside.Need})
		}
	}
}

// expire cancels the runs that have waited out a queue's timeout, and still cannot start.
// One that has room waits only for another run's turn. If any run is cancelled, the next decision may start it.
func (c *cycle) expire() {
	var withRoom []judged
	for _, m := range c.members {
		e := c.timedOutIn(m)
		switch {
		case e == nil, c.isAboutToStart(m):
		case m.isInLine() && c.fullestQueue(m) == nil:
			withRoom = append(withRoom, judged{m, Cause{Reason: QueueTimeout, Group: e.Group}})
		default:
			c.cancel(m, Cause{Reason: QueueTimeout, Group: e.Group})
		}
	}
	if len(c.cancels) == 0 {
		for _, expired := range withRoom {
			c.cancel(expired.member, expired.cause)
		}
	}
}

func (c *cycle) timedOutIn(m *member) *entry {
	for _, e := range m.queues {
		applies := e.group.Timeout > 0 && e.host() == nil && m.mayBeCancelled() && m.shortage() == nil
		if applies && c.isDue(m.Arrival.At.Add(e.group.Timeout+m.Record.Excused.at(c.Now))) {
			return e
		}
	}
	return nil
}

// trim cancels the oldest runs of the lowest priority, in a queue that is still too long after the starts.
func (c *cycle) trim() {
	for _, g := range c.groups {
		if g.MaxLength == Unbounded {
			continue
		}
		// A run that is about to go may keep room that another will get.
		if slices.ContainsFunc(g.entries, func(e *entry) bool { return e.Gate(Cancelling) != nil && e.keepsRoom() }) {
			continue
		}
		queue := slices.DeleteFunc(slices.Clone(g.entries), func(e *entry) bool { return !e.isQueue || !e.isQueued() || e.host() != nil })
		// The group has room, and nobody knows yet how many of these runs will have to wait.
		if slices.ContainsFunc(queue, func(e *entry) bool { return c.isAboutToStart(e.member) }) {
			continue
		}
		slices.SortFunc(queue, compareWorth)
		for _, e := range g.excessOf(queue) {
			if !e.mayBeCancelled() || e.awaitsSupersededRun() || !e.ArrivedHere {
				continue
			}
			cause := Cause{Reason: QueueFull, Group: g.id}
			if kept := queue[len(queue)-1]; kept != e && !e.isUnlikelyToStart() {
				cause.Other = kept.Ticket
			}
			c.cancel(e.member, cause)
		}
	}
}

// keepsRoom is true of a gated run that has been given its room in this decision.
func (m *member) keepsRoom() bool { return m.aside != nil && m.aside.Reason == InDoubt }

// excessOf returns the runs that are too many, given all by their worth. The tasks that would share a slot count as one.
func (g *group) excessOf(queue []*entry) []*entry {
	kept := 0
	for i, e := range slices.Backward(queue) {
		if sharesSlot := g.SlotPerHolder && i+1 < len(queue) && e.holder().ID == queue[i+1].holder().ID; !sharesSlot {
			kept++
		}
		if kept > g.MaxLength {
			return queue[:i+1]
		}
	}
	return nil
}

// isUnlikelyToStart is true of a run that is too large, or whose definition is missing. It pushes no other out of a queue.
func (m *member) isUnlikelyToStart() bool {
	return m.LacksDefinition || slices.ContainsFunc(m.queues, func(e *entry) bool {
		_, isTooLarge := e.group.Exceeded(e.needs)
		return isTooLarge
	})
}

// compareWorth puts first the run that is cancelled first.
func compareWorth(a, b *entry) int {
	switch {
	case a.isUnlikelyToStart() == b.isUnlikelyToStart():
		return cmp.Or(cmp.Compare(a.putFirst, b.putFirst), cmp.Compare(a.Priority, b.Priority), compareAge(a, b))
	case a.isUnlikelyToStart():
		return -1
	default:
		return 1
	}
}
