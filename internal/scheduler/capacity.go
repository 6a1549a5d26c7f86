package scheduler

import (
	"cmp"
	"math"
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/units"
)

// This file knows how much room a group has and whose turn it is: see fits, reserve and head. A slot is a resource like any other.

// usage has an amount for each resource in a control's Capacity.
type usage []units.Amount

// reserve adds a run's needs.
func (u usage) reserve(needs []concurrency.Need) {
	for _, need := range needs {
		u[need.Resource] = u[need.Resource].Plus(need.Amount)
	}
}

// fits reports whether the group has room for the run, beside what is in use and what is in others, which may be nil.
func (c *cycle) fits(e *entry, others usage) bool {
	_, isShort := c.shortOf(e, others)
	return !isShort
}

// shortOf returns the first need for which the run does not fit.
func (c *cycle) shortOf(e *entry, others usage) (concurrency.Need, bool) {
	for _, need := range e.needs {
		if need.Amount > c.free(e, need, others) {
			return need, true
		}
	}
	return concurrency.Need{}, false
}

// free is how much of one resource there is for the run.
func (c *cycle) free(e *entry, need concurrency.Need, others usage) units.Amount {
	g := e.group
	free := g.Control.Capacity[need.Resource].Amount - g.used[need.Resource]
	if others != nil {
		free -= others[need.Resource]
	}
	if e.state.hasSlot() {
		free += need.Amount // Its own.
	}
	if timeout := g.Control.HandoverTimeout; timeout != nil && !e.Arrived.Add(timeout.Duration).After(c.Now) {
		free += g.leaving
	}
	return free
}

// roomFor is how many runs like this one the group could still start.
func (c *cycle) roomFor(e *entry) int64 {
	room := int64(math.MaxInt64)
	for _, need := range e.needs {
		room = min(room, int64(c.free(e, need, nil)/need.Amount))
	}
	return room
}

// occupy counts the run in its group and its share.
func (e *entry) occupy() {
	g := e.group
	g.used.reserve(e.needs)
	if e.state == stopping {
		g.leaving += units.One
	}
	if g.Control.FairShare != nil {
		e.share.used.reserve(e.needs)
		e.share.load = max(e.share.load, e.loadAt(e.share.used))
	}
}

// loadAt is the share's load at that usage, as far as this run's resources go.
func (e *entry) loadAt(used usage) (load float64) {
	for _, need := range e.needs {
		load = max(load, float64(used[need.Resource])/float64(max(e.group.Control.Capacity[need.Resource].Amount, 1)))
	}
	return load / e.share.weight
}

// isOverdrawn reports whether the group holds more than it has of any resource.
func (g *Group) isOverdrawn(u usage) bool {
	for i, capacity := range g.Control.Capacity {
		if u[i] > capacity.Amount {
			return true
		}
	}
	return false
}

// head returns the best-ranked run that could use its turn now.
// One that is blocked elsewhere holds up no other, until it reserves.
func (c *cycle) head(g *Group) (best *entry) {
	for _, s := range g.shares {
		// A run that does not fit now will not later in this cycle.
		for s.next < len(s.queue) && !c.fitsEverywhere(s.queue[s.next].member) {
			s.next++
		}
		for _, e := range s.queue[s.next:] {
			if best != nil && g.compareRank(best, e) < 0 {
				break
			}
			if c.starterFor(e.member) != nil {
				best = e
				break
			}
		}
	}
	return best
}

// compareRank puts first the run whose turn comes first: by priority, then by its share's load, then by the queue's order.
func (g *Group) compareRank(a, b *entry) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.share.load, b.share.load), g.compareAge(a, b))
}

func (g *Group) compareAge(a, b *entry) int {
	if g.Control.Order == v1alpha1.OrderNewestFirst {
		return cmp.Compare(b.arrival, a.arrival)
	}
	return cmp.Compare(a.arrival, b.arrival)
}

func (g *Group) countSlots() {
	for _, e := range g.entries {
		if e.state.hasSlot() || e.keepsSlotWhileStalled() {
			e.occupy()
		}
	}
}

// fillQueues ranks the waiting runs within their shares.
func (g *Group) fillQueues() {
	wanted := slices.Clone(g.used)
	for _, e := range g.entries {
		if e.queuesHere && e.isInLine() {
			e.share.queue = append(e.share.queue, e)
			wanted.reserve(e.needs)
		}
	}
	g.isContested = g.isOverdrawn(wanted)
	for _, s := range g.shares {
		slices.SortFunc(s.queue, g.compareRank)
	}
}

// sortByExpectedTurn ranks waiting runs as if each started in its turn, and none finished.
func (g *Group) sortByExpectedTurn(queue []*entry) {
	slices.SortFunc(queue, g.compareRank)
	if g.Control.FairShare == nil {
		return
	}
	expected, loadBefore := map[*share]*share{}, map[*entry]float64{}
	for _, e := range queue {
		if expected[e.share] == nil {
			expected[e.share] = &share{used: slices.Clone(e.share.used), load: e.share.load}
		}
		s := expected[e.share]
		loadBefore[e] = s.load
		s.used.reserve(e.needs)
		s.load = max(s.load, e.loadAt(s.used))
	}
	slices.SortFunc(queue, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(loadBefore[a], loadBefore[b]), g.compareAge(a, b))
	})
}
