package scheduler

import "slices"

// audit says what the controls in Audit mode would have done. A cause is that of a cancel, or else of a wait.
func (c *cycle) audit() (audits []Verdict) {
	for _, g := range c.groups {
		switch {
		case !g.IsAudit(), slices.ContainsFunc(g.entries, func(e *entry) bool { return e.Unranked != nil }):
		case g.Cancels():
			audits = append(audits, g.auditCancels()...)
		default:
			audits = append(audits, c.auditQueue(g)...)
		}
	}
	return audits
}

func (g *group) auditCancels() (audits []Verdict) {
	for _, e := range slices.Backward(g.entries) {
		if !e.state.isLive() {
			continue
		}
		if e.isPushedOut() {
			audits = append(audits, Verdict{Ticket: e.Ticket, Cause: e.superseded()})
		}
		e.spare()
	}
	return audits
}

// auditQueue lets the runs into an empty copy of the group, oldest first. Nothing is preempted,
// so a run that arrived in a full group would have waited whatever its rank.
func (c *cycle) auditQueue(g *group) (audits []Verdict) {
	replay := newGroup(g.id, g.Policy)
	for _, e := range g.entries {
		if !e.state.HasSlot() {
			continue
		}
		if need, _ := g.Exceeded(e.needs); g.NeverFits(e.needs) {
			audits = append(audits, Verdict{Ticket: e.Ticket, Cause: Cause{Reason: ExceedsCapacity, Group: g.id, Need: need}})
			continue
		}
		replay.used.add(e.needs)
		if cause := c.wouldWaitFor(e, replay); cause.Reason != "" && e.state.isLive() {
			audits = append(audits, Verdict{Ticket: e.Ticket, Cause: cause})
		}
	}
	return audits
}

func (c *cycle) wouldWaitFor(e *entry, replay *group) Cause {
	if since := e.group.PausedSince; !since.IsZero() && !e.Kept && !e.Arrival.At.Before(since) {
		return Cause{Reason: Paused, Group: e.group.id}
	}
	// Later the quotas may show the run's own claims.
	if e.group.WaitsForQuota && e.Quota.IsFirstLook {
		if shortage, found := c.Quotas[e.Namespace].Lacks(e.Quota.Needs); found {
			return Cause{Reason: NoQuota, Group: e.group.id, Shortage: &shortage}
		}
	}
	if need, isShort := c.shortOf(&entry{member: e.member, group: replay, needs: e.needs}); isShort {
		return Cause{Reason: Full, Group: e.group.id, Need: need}
	}
	if ahead := c.turnAhead(e); ahead != nil && ahead.Group != "" {
		return Cause{Reason: OlderRun, Group: e.group.id}
	}
	return Cause{}
}
