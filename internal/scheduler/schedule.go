package scheduler

// Schedule decides which runs to start and which to cancel.
func Schedule(snapshot *Snapshot) Decision {
	c := newCycle(snapshot)
	c.supersede()
	c.refuseOversized()
	c.lineUp()
	c.start()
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
			m.cause = c.whyWaiting(m)
			d.Waits = append(d.Waits, m.verdict())
		}
	}
	for _, g := range c.groups {
		if described := g.describe(); len(described.Running)+len(described.Waiting) > 0 {
			d.Groups = append(d.Groups, described)
		}
	}
	d.Next = c.next
	return d
}

func verdictsOf(members []*member) []Verdict {
	var verdicts []Verdict
	for _, m := range members {
		verdicts = append(verdicts, m.verdict())
	}
	return verdicts
}

func (m *member) verdict() Verdict {
	return Verdict{Ticket: m.Ticket, Cause: m.cause, Record: m.newRecord}
}

func (g *group) describe() *Group {
	described := &Group{ID: g.id, Used: g.used}
	for _, e := range g.entries {
		switch {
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
