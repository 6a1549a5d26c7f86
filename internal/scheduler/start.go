package scheduler

import "slices"

// lineUp counts what the started runs hold, and puts the waiting ones in line.
func (c *cycle) lineUp() {
	for _, g := range c.groups {
		for _, e := range g.entries {
			if e.state.HasSlot() || e.keepsSlotWhileStalled() {
				e.occupy()
			}
		}
	}
	c.setAsideBehindStalls()
	c.reserveQuota()
	for _, g := range c.groups {
		g.fillQueues()
	}
	c.passOlderEquals()
	c.findDue()
	c.updateReservations()
	c.findFronts()
	c.findUnmeasured()
}

// start releases every run that has room in all its groups, each group in its own order.
func (c *cycle) start() {
	for _, m := range c.members {
		switch {
		// Its release has failed. Its control may have been paused since, or have less room.
		case m.state == Starting && len(m.Gates) == 0 && c.fullestQueue(m) == nil:
			c.nameSlots(m)
			c.starts = append(c.starts, judged{member: m})
		case len(m.queues) == 0 && m.isInLine():
			c.admit(m)
		}
	}
	c.startInTurn()
}

func (c *cycle) startInTurn() {
	for _, g := range c.groups {
		for m := c.nextIn(g); m != nil; m = c.nextIn(g) {
			c.admit(m)
		}
	}
}

// nextIn returns the run that starts on the group's next turn, or nil.
func (c *cycle) nextIn(g *group) *member {
	head := c.head(g)
	if head == nil {
		return nil
	}
	starter, _ := c.starterFor(c.winner(head))
	return starter
}

// admit gives the run what it needs in all its groups at once.
func (c *cycle) admit(m *member) {
	for _, e := range m.queues {
		c.markPassed(e)
		e.group.isMeasuring = e.group.isMeasuring || e.Sizing != 0
	}
	for _, e := range m.entries {
		e.occupy()
	}
	m.quota.Take(m.Quota.Needs)
	c.markPassedForQuota(m)
	start := judged{member: m}
	if slices.ContainsFunc(m.queues, func(e *entry) bool { return e.group.HandoverTimeout != nil && e.group.exceeds(e.group.used) }) {
		start.cause.Reason = HandoverTimedOut
	}
	switch e := m.lowerBound(); {
	case len(m.Gates) > 0:
		m.aside = &Cause{Reason: InDoubt} // The room is its own, once its gate is lifted.
	case e != nil:
		m.aside, m.awaitsMeasure = &Cause{Reason: FetchingTasks, Group: e.Group}, true
	case slices.ContainsFunc(m.queues, func(e *entry) bool { return e.Sizing == Outdated }):
		m.aside, m.awaitsMeasure, c.outdated = &Cause{Reason: InDoubt}, true, append(c.outdated, m.Ticket)
	default:
		c.nameSlots(m)
		m.state, c.starts = Running, append(c.starts, start)
	}
	c.updateReservations()
}
