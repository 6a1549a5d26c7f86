package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/times"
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

// markPassed is called just before a run takes what it needs. For each resource, it passes the best-ranked run that will be short of that.
//
// The runs behind that one could not have started anyway, and if a whole backlog fell due it would go before all priorities.
// The first in the taker's own share is passed too. Its share's smaller runs could otherwise keep its rank low for ever.
func (c *cycle) markPassed(taker *entry) {
	g := taker.group
	if !taker.queuesHere || !g.isContested || g.Control.Cancels() || g.Control.KeepsStrictOrder() {
		return
	}
	for _, need := range taker.needs {
		var best *entry
		for _, s := range g.shares {
			first := c.firstShortOf(s, taker, need)
			if first == nil {
				continue
			}
			if s == taker.share {
				first.setPassed(c.Now)
			}
			if best == nil || g.compareRank(first, best) < 0 {
				best = first
			}
		}
		if best != nil {
			best.setPassed(c.Now)
		}
	}
}

// firstShortOf returns the share's first run that is ranked above the taker, and will be short of a resource that the taker needs.
func (c *cycle) firstShortOf(s *share, taker *entry, taken concurrency.Need) *entry {
	for _, e := range s.inLine() {
		if e.group.compareRank(e, taker) >= 0 {
			break
		}
		isShort := func(own concurrency.Need) bool {
			return own.Resource == taken.Resource && own.Amount > c.free(e, own, nil)-taken.Amount
		}
		if slices.ContainsFunc(e.needs, isShort) && c.mayReserve(e) && !waitsForAnyway(e.member, taker.member) {
			return e
		}
	}
	return nil
}

// waitsForAnyway reports whether another group, such as a lock, puts the taker before the run. Its reservation would reverse that order.
func waitsForAnyway(m, taker *member) bool {
	for _, e := range m.queues {
		isAhead := func(other *entry) bool { return other.group == e.group && e.group.compareRank(other, e) < 0 }
		if e.group.isContested && !e.group.Control.SpansNamespaces && slices.ContainsFunc(taker.queues, isAhead) {
			return true
		}
	}
	return false
}

// setPassed keeps the earliest time.
func (e *entry) setPassed(at time.Time) {
	record, control := e.currentRecord(), e.group.Control
	if standing := record.under(control); standing.Passed.IsZero() || at.Before(standing.Passed) {
		standing.Passed = at.UTC()
		e.newRecord = new(record.with(control, standing))
	}
}

// markOlderTwins passes the older runs that are ranked above a passed one, and ask for just what it does.
// They were out of line at the time, as while a release was under way, and its reservation would overtake them.
func (c *cycle) markOlderTwins() {
	asksTheSame := func(a, b *entry) bool { return a.share == b.share && slices.Equal(a.needs, b.needs) }
	for _, m := range c.members {
		if !m.isRecorded || !m.isInLine() {
			continue
		}
		for _, e := range m.queues {
			passed := m.record.under(e.group.Control).Passed
			if passed.IsZero() {
				continue
			}
			for _, other := range e.share.queue {
				if other == e {
					break
				}
				if other.arrival < m.arrival && slices.EqualFunc(other.queues, m.queues, asksTheSame) {
					other.setPassed(passed)
				}
			}
		}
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
	if !e.isInLine() || c.heldBackBy(e.member) != nil {
		return false
	}
	// Or a lock that a tenant's run holds for hours would keep part of the whole cluster idle.
	return !e.group.Control.SpansNamespaces || !c.waitsAtHome(e.member)
}

func (c *cycle) findDue() {
	for _, m := range c.members {
		if m.state != waiting || len(m.currentRecord().Controls) == 0 {
			continue
		}
		for _, e := range m.queues {
			passed := m.currentRecord().under(e.group.Control).Passed
			if due := passed.Add(e.group.Control.ReserveAfter); !passed.IsZero() && !due.After(c.Now) {
				m.reservation = cmp.Or(m.reservation, &reservation{})
				m.reservation.dueAt, m.reservation.dueIn = times.Earliest(m.reservation.dueAt, due), append(m.reservation.dueIn, e)
			}
		}
		if m.reservation != nil {
			c.due = append(c.due, m)
		}
	}
	slices.SortFunc(c.due, func(a, b *member) int {
		return cmp.Or(a.reservation.dueAt.Compare(b.reservation.dueAt), cmp.Compare(a.arrival, b.arrival))
	})
}

// updateReservations works out what is promised in each group.
func (c *cycle) updateReservations() {
	c.epoch++
	defer func() { c.epoch++ }()
	for _, m := range c.due {
		for _, e := range m.reservation.heldIn {
			clear(e.group.promised)
		}
	}
	for _, m := range c.due {
		r := m.reservation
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

// promisedAway returns a queue in which the run is short of a resource that is promised to others.
func (c *cycle) promisedAway(m *member) *entry {
	for _, e := range m.queues {
		for _, need := range e.needs {
			if promised := e.group.promised; promised[need.Resource] > 0 && need.Amount > c.free(e, need, promised) {
				return e
			}
		}
	}
	return nil
}

// reservedAgainst returns a queue in which the run has to leave room for another's reservation.
func (c *cycle) reservedAgainst(m *member) *entry {
	if m.reservation != nil {
		return m.reservation.earlier
	}
	return c.promisedAway(m)
}
