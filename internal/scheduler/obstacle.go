package scheduler

import "slices"

// setAsideIfUnable takes a waiting run out of line if it could not use its turn. It then holds up no other.
func (c *cycle) setAsideIfUnable(m *member) {
	if m.state != Waiting {
		return
	}
	// A backoff ends within seconds, so any other cause says more.
	m.backsOff = m.Gate(Backoff) != nil
	if i := slices.IndexFunc(m.Gates, func(g Gate) bool { return !g.KeepsTurn && g.Reason != Backoff }); i >= 0 {
		m.aside = &Cause{Reason: m.Gates[i].Reason, Group: m.Gates[i].Group}
		return
	}
	for _, e := range m.queues {
		if need, isTooLarge := e.group.Exceeded(e.needs); isTooLarge {
			m.aside = &Cause{Reason: TooLarge, Group: e.Group, Need: need, CancelsAt: e.cancelsOversizedAt()}
			return
		}
	}
}

// couldUseItsTurn is isInLine, but for quota.
func (m *member) couldUseItsTurn() bool {
	return m.state == Waiting && m.aside == nil && !m.backsOff
}

// isInLine reports whether the run competes for room.
func (m *member) isInLine() bool { return m.couldUseItsTurn() && m.shortage() == nil }

// obstacle returns the first thing that keeps a waiting run from starting in its turn, and the entry that has it.
// Schedule starts the runs that have none, and tells the others theirs, so no run is told a cause that did not hold it.
func (c *cycle) obstacle(m *member) (Reason, *entry) {
	if reason, e := c.obstacleOfKnownNeeds(m); reason != "" {
		return reason, e
	}
	return c.awaitsTasksInLine(m)
}

func (c *cycle) obstacleOfKnownNeeds(m *member) (Reason, *entry) {
	c.looks++
	if m.aside != nil {
		return m.aside.Reason, nil
	}
	if m.shortage() != nil {
		return NoQuota, m.quotaQueue()
	}
	if e := c.fullestQueue(m); e != nil {
		return Full, e
	}
	if e := c.reservedAgainst(m); e != nil {
		return Reserved, e
	}
	if e := c.behindOlderFetch(m); e != nil {
		return OlderFetch, e
	}
	if e := c.behindOlderRun(m); e != nil {
		if c.turnAhead(e).Group == "" {
			return OlderFetch, e
		}
		return OlderRun, e
	}
	if m.waitsForOthersRules() {
		return InDoubt, nil
	}
	if e := c.heldBackBy(m); e != nil {
		return OutOfOrder, e
	}
	return "", nil
}

// starterFor returns the run that starts on this one's turn, or else the obstacle of one that is in line.
// A run that a strict order holds back lends its turn to the run ahead, or a release would starve behind a run of low priority.
func (c *cycle) starterFor(m *member) (starter *member, _ Reason) {
	if !m.couldUseItsTurn() {
		return nil, ""
	}
	switch reason, e := c.obstacle(m); reason {
	case "":
		return m, ""
	case OutOfOrder:
		starter, _ = c.starterFor(e.member)
		return starter, reason
	default:
		return nil, reason
	}
}

// isAboutToStart reports whether the run has room, and waits only to learn its own size, or whether another run goes first.
func (c *cycle) isAboutToStart(m *member) bool {
	if c.mayFitOnceMeasured(m) {
		return true
	}
	if !m.isInLine() || c.fullestQueue(m) != nil {
		return false
	}
	e := c.behindOlderRun(m)
	return c.behindOlderFetch(m) != nil || m.waitsForOthersRules() || e != nil && c.turnAhead(e).Group == ""
}

func (c *cycle) whyWaiting(m *member) Cause {
	reason, e := c.obstacle(m)
	switch {
	case reason == "" && len(m.Gates) == 0 && m.lowerBound() != nil:
		return Cause{Reason: FetchingTasks, Group: m.lowerBound().Group}
	case reason == Unranked, reason == Unconfirmed, reason == "" && slices.ContainsFunc(m.Gates, keepsTurn):
		return Cause{Reason: InDoubt}
	case m.aside != nil:
		return *m.aside
	case e == nil:
		return Cause{Reason: reason}
	}
	cause := Cause{Reason: reason, Group: e.group.id, Shortage: m.shortage()}
	if reason == Full {
		cause.Need, _ = c.shortOf(e)
	}
	return cause
}
