package scheduler

import (
	"math"

	"github.com/tekton-usher/usher/internal/units"
)

// room is how full a group is.
type room struct {
	// used is what the started runs hold, and promised what waiting runs have reserved.
	used, promised usage
	// leaving counts the slots of the runs that are on their way out.
	leaving units.Amount
}

// usage has an amount for each resource in a policy's Capacity.
type usage []units.Amount

func (u usage) add(needs []Need) {
	for _, need := range needs {
		u[need.Resource] = u[need.Resource].Plus(need.Amount)
	}
}

func (u usage) subtract(needs []Need) {
	for _, need := range needs {
		u[need.Resource] -= need.Amount
	}
}

// free is how much of one resource there is for the run, before any reservation.
func (c *cycle) free(e *entry, need Need) units.Amount {
	g := e.group
	free := g.Capacity[need.Resource].Amount - g.used[need.Resource]
	if e.state.HasSlot() {
		free += need.Amount // A started run is already counted in used.
	}
	if timeout := g.HandoverTimeout; timeout != nil && c.isDue(e.Arrival.At.Add(timeout.Duration)) {
		free += g.leaving
	}
	return free
}

// shortOf returns the first need for which the group has no room.
func (c *cycle) shortOf(e *entry) (_ Need, isShort bool) {
	for _, need := range e.needs {
		if need.Amount > c.free(e, need) {
			return need, true
		}
	}
	return Need{}, false
}

func (c *cycle) fits(e *entry) bool {
	_, isShort := c.shortOf(e)
	return !isShort
}

// fullestQueue returns a queue that has no room for the run, or nil.
// Of several, it is the one that the run is likely to wait for the longest.
func (c *cycle) fullestQueue(m *member) (full *entry) {
	for _, e := range m.queues {
		if !c.fits(e) && (full == nil || e.group.isNarrowerThan(full.group)) {
			full = e
		}
	}
	return full
}

// isNarrowerThan is true of a team's lock beside the cluster's pool.
func (g *group) isNarrowerThan(other *group) bool {
	if g.SpansNamespaces != other.SpansNamespaces {
		return other.SpansNamespaces
	}
	return g.Limit != NoLimit && (other.Limit == NoLimit || g.Limit < other.Limit)
}

// roomFor is how many runs like this one the group could still start.
func (c *cycle) roomFor(e *entry) int64 {
	room := int64(math.MaxInt64)
	for _, need := range e.needs {
		room = min(room, int64(c.free(e, need)/need.Amount))
	}
	return room
}

// exceeds reports whether the usage is more than the group has of any resource.
func (g *group) exceeds(u usage) bool {
	for i, capacity := range g.Capacity {
		if u[i] > capacity.Amount {
			return true
		}
	}
	return false
}

// occupy counts the run in its group and its share.
func (e *entry) occupy() {
	g := e.group
	g.used.add(e.needs)
	if e.state == Stopping && len(e.needs) > 0 {
		g.leaving += units.One
	}
	if g.FairShare != nil {
		e.share.used.add(e.needs)
		e.share.updateLoad(g)
	}
	if e.seat != nil {
		e.takeSeat()
	}
}

// vacate takes back occupy.
func (e *entry) vacate() {
	g := e.group
	g.used.subtract(e.needs)
	if e.state == Stopping && len(e.needs) > 0 {
		g.leaving -= units.One
	}
	if g.FairShare != nil {
		e.share.used.subtract(e.needs)
		e.share.updateLoad(g)
	}
}
