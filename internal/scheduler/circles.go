package scheduler

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Runs can wait for each other in a circle. If a strict order or a reservation is part of it, that gives way. Otherwise a run is cancelled.

// deadlockPatience is how long a circle must last. The runs and their tasks come from different watches, and one may lag.
const deadlockPatience = 10 * time.Second

// Circle is the runs of a deadlock: those that wait, and those that have what they wait for.
type Circle struct{ Tickets []*Ticket }

func (c *cycle) breakCircles() {
	awaited := c.findAwaited()
	for m := c.heldBackInACircle(awaited); m != nil; m = c.heldBackInACircle(awaited) {
		c.admit(m)
		c.startInTurn()
		awaited = c.findAwaited()
	}
	stuck, o := c.findStuck(awaited)
	c.noteStuck(stuck)
	if len(stuck) == 0 {
		return
	}
	members := circleAmong(stuck, o.waitsFor)
	if slices.ContainsFunc(members, func(m *member) bool { return !c.isDue(m.record().StuckSince.Add(deadlockPatience)) }) {
		return
	}
	circle := &Circle{}
	for _, m := range members {
		holds, _ := o.blockers(m)
		circle.Tickets = append(circle.Tickets, m.Ticket)
		for _, h := range holds {
			if !slices.Contains(circle.Tickets, h.ticket()) {
				circle.Tickets = append(circle.Tickets, h.ticket())
			}
		}
	}
	youngest := slices.MaxFunc(members, func(a, b *member) int { return a.holder().compare(b.holder()) })
	_, queue := o.blockers(youngest)
	c.cancel(youngest, Cause{Reason: Deadlock, Group: queue.Group, Circle: circle})
}

// heldBackInACircle returns a run that has room, and has to leave it to a run which waits for this very one.
func (c *cycle) heldBackInACircle(awaited []*member) *member {
	if len(awaited) == 0 {
		return nil
	}
	o := c.outlookWithout(sets.New(awaited...))
	next := func(m *member) []*member { return append(c.putBefore(m), o.waitsFor(m)...) }
	for _, m := range awaited {
		reason, _ := c.obstacle(m)
		hasOtherObstacle := c.behindOlderFetch(m) != nil || c.behindOlderRun(m) != nil || m.waitsForOthersRules()
		if (reason == Reserved || reason == OutOfOrder) && !hasOtherObstacle && slices.Contains(reach(m, next, sets.New[*member]()), m) {
			return m
		}
	}
	return nil
}

// putBefore returns the runs that a strict order or their reservations put before this one.
func (c *cycle) putBefore(m *member) (others []*member) {
	if ahead := c.heldBackBy(m); ahead != nil {
		others = append(others, ahead.member)
	}
	if e := c.reservedAgainst(m); e != nil {
		for _, other := range c.due {
			if other != m && slices.ContainsFunc(other.queues, func(own *entry) bool { return own.reserves && own.group == e.group }) {
				others = append(others, other)
			}
		}
	}
	return others
}

// findStuck takes away each run that could start once others have ended, until only those are left that never can.
// So a wait that is merely long is never among them.
func (c *cycle) findStuck(awaited []*member) (stuck []*member, o outlook) {
	for before := 0; len(awaited) != before; {
		before, o = len(awaited), c.outlookWithout(sets.New(awaited...))
		awaited = slices.DeleteFunc(awaited, func(m *member) bool {
			_, queue := o.blockers(m)
			return queue == nil
		})
	}
	return awaited, o
}

func (c *cycle) noteStuck(stuck []*member) {
	for _, m := range c.exceptions {
		if !m.record().StuckSince.IsZero() && !slices.Contains(stuck, m) {
			c.editRecord(m).StuckSince = time.Time{}
		}
	}
	for _, m := range stuck {
		if m.record().StuckSince.IsZero() {
			c.editRecord(m).StuckSince = c.Now
		}
	}
}

// circleAmong returns stuck runs that wait for each other, and for no other stuck run. The rest may only be waiting behind them.
func circleAmong(stuck []*member, waitsFor func(*member) []*member) []*member {
	isStuck, awaitedBy := sets.New(stuck...), map[*member][]*member{}
	next := func(m *member) []*member {
		return slices.DeleteFunc(waitsFor(m), func(other *member) bool { return !isStuck.Has(other) })
	}
	for _, m := range stuck {
		for _, other := range next(m) {
			awaitedBy[other] = append(awaitedBy[other], m)
		}
	}
	// A search against the arrows finds all that wait for a run. The last run that no search has found waits for none outside its circle.
	var last *member
	seen := sets.New[*member]()
	for _, m := range stuck {
		if !seen.Has(m) {
			last = m
			reach(m, func(m *member) []*member { return awaitedBy[m] }, seen.Insert(m))
		}
	}
	return reach(last, next, sets.New[*member]())
}

// reach returns the runs that one or more steps lead to, without those that have been seen. It adds them to those.
func reach(from *member, next func(*member) []*member, seen sets.Set[*member]) (found []*member) {
	for _, m := range next(from) {
		if !seen.Has(m) {
			found = append(append(found, m), reach(m, next, seen.Insert(m))...)
		}
	}
	return found
}
