package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// Starting whatever fits starves a large run, and one under two busy locks. So a run that has been passed reserves what it needs,
// reserveAfter later. Reservations have one order, that in which they fell due, and none waits for a later one. So they cannot deadlock.

// reservation is a run's, during a cycle.
type reservation struct {
	// dueAt is when it first fell due in any group, and dueIn has those in which it has.
	dueAt time.Time
	dueIn []*entry
	// heldIn are those of dueIn in which it is in force.
	heldIn []*entry
	// earlier is where an earlier reservation leaves this run no room.
	earlier *entry
}

// markPassed is called just before a run takes what it needs. It passes each run that is ranked above it and will be short of the same.
//
// Only a share's first such run counts, for each resource. Those behind it could not have
// started anyway, and if a whole backlog fell due it would go before all other shares and priorities.
func (c *cycle) markPassed(taker *entry) {
	g := taker.group
	if !taker.isGate || !g.isContested || g.Control.Cancels() || g.Control.KeepsStrictOrder() {
		return
	}
	taken := make(usage, len(g.used))
	taken.reserve(taker.needs)
	for _, s := range g.shares {
		// open has the resources for which this share's first run is still to be found.
		open := slices.Clone(taker.needs)
		for _, e := range s.inLine() {
			if len(open) == 0 || g.compareRank(e, taker) >= 0 {
				break
			}
			isShort := func(need concurrency.Need) bool {
				i := slices.IndexFunc(e.needs, func(own concurrency.Need) bool { return own.Resource == need.Resource })
				return i >= 0 && e.needs[i].Amount > c.free(e, e.needs[i], taken)
			}
			if slices.ContainsFunc(open, isShort) && c.mayReserve(e) {
				open = slices.DeleteFunc(open, isShort)
				c.setPassed(e)
			}
		}
	}
}

func (c *cycle) setPassed(e *entry) {
	record, control := e.currentRecord(), e.group.Control
	if standing := record.under(control); standing.Passed.IsZero() {
		standing.Passed = c.Now.UTC()
		e.newRecord = new(record.with(control, standing))
	}
}

// inLine is the share's queue without the runs at its front that have left it.
func (s *share) inLine() []*entry {
	for s.first < len(s.queue) && !s.queue[s.first].isInLine() {
		s.first++
	}
	return s.queue[s.first:]
}

// mayReserve is false where the room would lie idle for a cause that a reservation cannot end.
func (c *cycle) mayReserve(e *entry) bool {
	if !e.isInLine() || c.heldBackIn(e.member) != nil {
		return false
	}
	// Or a lock that a tenant's run holds for hours would keep part of the whole cluster idle.
	waitsAtHome := func(own *entry) bool { return own.group.Control.Namespace != "" && !c.fits(own, nil) }
	return !e.group.Control.SpansNamespaces || !slices.ContainsFunc(e.gates, waitsAtHome)
}

func (c *cycle) findDue() {
	for _, m := range c.members {
		if m.state != waiting || len(m.record.Controls) == 0 {
			continue
		}
		for _, e := range m.gates {
			passed := m.record.under(e.group.Control).Passed
			if due := passed.Add(e.group.Control.ReserveAfter); !passed.IsZero() && !due.After(c.Now) {
				m.reservation.dueAt, m.reservation.dueIn = run.Earliest(m.reservation.dueAt, due), append(m.reservation.dueIn, e)
			}
		}
		if len(m.reservation.dueIn) > 0 {
			c.due = append(c.due, m)
		}
	}
	slices.SortFunc(c.due, func(a, b *member) int {
		return cmp.Or(a.reservation.dueAt.Compare(b.reservation.dueAt), cmp.Compare(a.arrival, b.arrival))
	})
}

// updateReservations works out what is promised in each group.
func (c *cycle) updateReservations() {
	for _, m := range c.due {
		for _, e := range m.reservation.heldIn {
			clear(e.group.promised)
		}
	}
	for _, m := range c.due {
		r := &m.reservation
		r.heldIn, r.earlier = nil, c.promisedAway(m)
		// Behind an earlier reservation it cannot start next, so it would keep room idle for nothing.
		if r.earlier != nil {
			continue
		}
		for _, e := range r.dueIn {
			if c.mayReserve(e) {
				r.heldIn = append(r.heldIn, e)
				e.group.promised.reserve(e.needs)
			}
		}
	}
}

// promisedAway returns a gate at which the run is short of a resource that is promised to others.
func (c *cycle) promisedAway(m *member) *entry {
	for _, e := range m.gates {
		for _, need := range e.needs {
			if promised := e.group.promised; promised[need.Resource] > 0 && need.Amount > c.free(e, need, promised) {
				return e
			}
		}
	}
	return nil
}

// reservedAgainst returns a gate at which the run has to leave room for another's reservation.
func (c *cycle) reservedAgainst(m *member) *entry {
	if len(m.reservation.dueIn) > 0 {
		return m.reservation.earlier
	}
	return c.promisedAway(m)
}
