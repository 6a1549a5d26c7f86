package scheduler

// Schedule decides which runs to start and which to cancel.
func Schedule(snapshot *Snapshot) Decision {
	c := newCycle(snapshot)
	c.supersede()
	c.refuseOversized()
	c.lineUp()
	c.start()
	c.breakCircles()
	c.expire()
	c.trim()
	c.excuse()
	decision := c.decision()
	decision.Audits = c.audit()
	return decision
}

// Observe describes the groups and the waits as they are now, and decides nothing.
func Observe(snapshot *Snapshot) Decision {
	c := newCycle(snapshot)
	c.lineUp()
	return c.decision()
}

func (c *cycle) decision() Decision {
	d := Decision{Starts: verdictsOf(c.starts), Cancels: verdictsOf(c.cancels), Waits: make([]Verdict, 0, len(c.members))}
	for _, m := range c.members {
		if m.state == Waiting {
			d.Waits = append(d.Waits, Verdict{Ticket: m.Ticket, Cause: c.whyWaiting(m), Record: m.newRecord})
		}
	}
	for _, g := range c.groups {
		if described := c.describe(g); len(described.Running)+len(described.Sharing)+len(described.Waiting) > 0 {
			d.Groups = append(d.Groups, described)
		}
	}
	d.Front, d.Outdated, d.Next = c.front, c.outdated, c.next
	return d
}

func verdictsOf(all []judged) []Verdict {
	var verdicts []Verdict
	for _, j := range all {
		verdicts = append(verdicts, Verdict{Ticket: j.Ticket, Cause: j.cause, Record: j.newRecord})
	}
	return verdicts
}

func (c *cycle) describe(g *group) *Group {
	described := &Group{ID: g.id, Used: g.used, Waiting: make([]*Ticket, 0, len(g.entries)), Expected: c.expectedIn(g), Names: g.namesByRun()}
	for _, e := range g.entries {
		switch {
		case e.state.HasSlot() && e.host() != nil:
			described.Sharing = append(described.Sharing, e.Ticket)
		case e.state.HasSlot():
			described.Running = append(described.Running, e.Ticket)
		case e.state == Waiting:
			described.Waiting = append(described.Waiting, e.Ticket)
		}
		if e.reserves {
			described.Reserving = append(described.Reserving, e.Ticket)
		}
	}
	return described
}
