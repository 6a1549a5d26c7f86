package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/times"
)

// Starting whatever fits starves a large run, and one under two busy locks. So a run that has been passed reserves what it needs,
// reserveAfter later. Reservations have one order, that in which they fell due, and none waits for a later one. So they cannot deadlock.

// reservation is a run's, during a cycle.
type reservation struct {
	// dueAt is when it first fell due in any group, and dueIn has those in which it has.
	dueAt time.Time
	dueIn []*entry
	// behind is where an earlier reservation leaves this run no room.
	behind *entry
}

// markPassed is called just before a run takes what it needs. For each resource, it passes the best-ranked run that will be short of that.
//
// The runs behind that one could not have started anyway, and if a whole backlog fell due it would go before all priorities.
// The first in the taker's own share is passed too. Its share's smaller runs could otherwise keep its rank low for ever.
func (c *cycle) markPassed(taker *entry) {
	g := taker.group
	if !g.isContested || g.Cancels() || g.KeepsStrictOrder() {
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
				c.setPassed(first, c.Now)
			}
			if best == nil || first.outranks(best) {
				best = first
			}
		}
		if best != nil {
			c.setPassed(best, c.Now)
		}
	}
}

// firstShortOf returns the share's first run that is ranked above the taker, and will be short of a resource that the taker needs.
func (c *cycle) firstShortOf(s *share, taker *entry, taken Need) *entry {
	for _, e := range s.inLine() {
		if !e.outranks(taker) {
			break
		}
		isShort := func(own Need) bool { return own.Resource == taken.Resource && own.Amount > c.free(e, own)-taken.Amount }
		if slices.ContainsFunc(e.needs, isShort) && c.mayReserve(e) && !waitsForAnyway(e.member, taker.member) {
			return e
		}
	}
	return nil
}

// waitsForAnyway reports whether another group, such as a lock, puts the taker before the run. Its reservation would reverse that order.
func waitsForAnyway(m, taker *member) bool {
	for _, e := range m.queues {
		isAhead := func(other *entry) bool { return other.group == e.group && other.outranks(e) }
		if e.group.isContested && !e.group.SpansNamespaces && slices.ContainsFunc(taker.queues, isAhead) {
			return true
		}
	}
	return false
}

// passed is zero for a run that has not been passed in this group.
func (e *entry) passed() time.Time { return e.record().Passed[e.Policy] }

// setPassed keeps the earliest time.
func (c *cycle) setPassed(e *entry, at time.Time) {
	if e.passed().IsZero() || at.Before(e.passed()) {
		passed := map[string]time.Time{}
		maps.Copy(passed, e.record().Passed)
		passed[e.Policy] = at.UTC()
		c.editRecord(e.member).Passed = passed
	}
}

// passOlderEquals passes the older runs that are ranked above a passed one, and ask for just what it does.
// They were out of line at the time, as while a release was under way, and its reservation would overtake them.
func (c *cycle) passOlderEquals() {
	asksTheSame := func(a, b *entry) bool { return a.share == b.share && slices.Equal(a.needs, b.needs) }
	for _, m := range c.exceptions {
		if len(m.Record.Passed) == 0 || !m.isInLine() {
			continue
		}
		for _, e := range m.queues {
			passed := m.Record.Passed[e.Policy]
			if passed.IsZero() {
				continue
			}
			for _, other := range e.share.queue[:slices.Index(e.share.queue, e)] {
				if other.age < m.age && slices.EqualFunc(other.queues, m.queues, asksTheSame) {
					c.setPassed(other, passed)
				}
			}
		}
	}
}

// mayReserve is false where the room would lie idle for a cause that a reservation cannot end.
func (c *cycle) mayReserve(e *entry) bool {
	isHeldUpAtHome := e.group.SpansNamespaces && c.waitsAtHome(e.member)
	return e.isInLine() && c.heldBackBy(e.member) == nil && c.behindOlderRun(e.member) == nil && !isHeldUpAtHome
}

// waitsAtHome reports whether a fetch, or a group of the run's own namespace, keeps it from starting.
// Such a run holds up no other tenant, or a lock that is held for hours would keep the whole cluster idle.
func (c *cycle) waitsAtHome(m *member) bool {
	reserved := c.reservedAgainst(m)
	return c.behindOlderFetch(m) != nil || slices.ContainsFunc(m.queues, func(e *entry) bool {
		return !e.group.SpansNamespaces && (e == reserved || !c.fits(e) || e.waitsForRulesHere() || c.aheadIn(e) != nil || c.turnAhead(e) != nil)
	})
}

func (c *cycle) findDue() {
	for _, m := range c.exceptions {
		if m.state != Waiting {
			continue
		}
		for _, e := range m.queues {
			// A run that was put first reserves at once, or smaller runs would go on passing it.
			if due := e.passed().Add(e.group.ReserveAfter); m.putFirst != 0 || !e.passed().IsZero() && !due.After(c.Now) {
				m.reservation = cmp.Or(m.reservation, &reservation{})
				m.reservation.dueAt, m.reservation.dueIn = times.Earliest(m.reservation.dueAt, due), append(m.reservation.dueIn, e)
			}
		}
		if m.reservation != nil {
			c.due = append(c.due, m)
		}
	}
	slices.SortFunc(c.due, func(a, b *member) int {
		return cmp.Or(cmp.Compare(b.putFirst, a.putFirst), a.reservation.dueAt.Compare(b.reservation.dueAt), cmp.Compare(a.age, b.age))
	})
}

// updateReservations works out what is promised in each group.
func (c *cycle) updateReservations() {
	c.epoch++
	for _, m := range c.due {
		for _, e := range m.reservation.dueIn {
			e.reserves = false
			clear(e.group.promised)
		}
	}
	for _, m := range c.due {
		// Behind an earlier reservation it cannot start next, so it would keep room idle for nothing.
		if m.reservation.behind = c.promisedAway(m); m.reservation.behind != nil {
			continue
		}
		for _, e := range m.reservation.dueIn {
			if e.reserves = c.mayReserve(e); e.reserves {
				e.group.promised.add(e.needs)
			}
		}
	}
	c.epoch++
}

// promisedAway returns a queue in which the run is short of a resource that is promised to others.
func (c *cycle) promisedAway(m *member) *entry {
	for _, e := range m.queues {
		for _, need := range e.needs {
			if promised := e.group.promised[need.Resource]; promised > 0 && need.Amount > c.free(e, need)-promised {
				return e
			}
		}
	}
	return nil
}

// reservedAgainst returns a queue in which the run has to leave room for another's reservation.
func (c *cycle) reservedAgainst(m *member) *entry {
	if m.reservation != nil {
		return m.reservation.behind
	}
	return c.promisedAway(m)
}
