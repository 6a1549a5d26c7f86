package scheduler

import (
	"cmp"
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
)

// Only fits, reserve and head know how much room a group has and whose turn it is.

// usage is what a group's runs have taken.
type usage struct {
	// slots counts the runs that have one, and leaving those among them that are on their way out.
	slots, leaving int
}

// fits reports whether the group has room for the run.
func (c *cycle) fits(g *Group, m *member) bool {
	slots := g.usage.slots
	if m.state.hasSlot() {
		slots-- // Its own.
	}
	if timeout := g.Control.HandoverTimeout; timeout != nil && !m.Arrived.Add(timeout.Duration).After(c.Now) {
		slots -= g.usage.leaving
	}
	return slots < g.Control.Limit
}

// reserve counts the run in the group. It reports whether that takes the group past its limit.
func (g *Group) reserve(m *member) (overdrawn bool) {
	g.usage.slots++
	if m.state == stopping {
		g.usage.leaving++
	}
	return g.usage.slots > g.Control.Limit
}

// head returns the first run in the group's queue that could start now. One that is blocked elsewhere holds up no other.
func (c *cycle) head(g *Group) *member {
	// A run that cannot start now cannot later in this cycle, so each queue is walked once.
	for ; g.next < len(g.queue); g.next++ {
		if m := g.queue[g.next]; m.state == waiting && c.mayStart(m) {
			return m
		}
	}
	return nil
}

// fillQueue puts the waiting runs into the order in which head takes them.
func (g *Group) fillQueue() {
	g.queue = g.waitingMembers()
	switch g.Control.Order {
	case v1alpha1.OrderOldestFirst:
	case v1alpha1.OrderNewestFirst:
		slices.Reverse(g.queue)
	case v1alpha1.OrderPriority:
		slices.SortStableFunc(g.queue, func(a, b *member) int { return cmp.Compare(b.priority, a.priority) })
	}
}
