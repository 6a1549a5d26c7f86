package scheduler

import "slices"

// supersede cancels the runs that newer ones have pushed out of a group with a
// cancel strategy. Going from the newest down, a run that is itself cancelled
// pushes out no other.
func (c *cycle) supersede() {
	if !slices.ContainsFunc(c.groups, func(g *group) bool { return g.Cancels() }) {
		return
	}
	for _, m := range slices.Backward(c.members) {
		if !m.state.isLive() || slices.ContainsFunc(m.Gates, keepsTurn) {
			continue
		}
		i := slices.IndexFunc(m.entries, func(e *entry) bool { return e.isGoverned() && e.isPushedOut() })
		if i >= 0 && m.allGates(Gate.waitsForItsOwnSake) {
			c.cancel(m, m.entries[i].superseded())
			continue
		}
		for _, e := range m.entries {
			if e.isGoverned() {
				e.spare()
			}
		}
	}
}

// spare counts the run among its group's newest, if there is still room for it.
func (e *entry) spare() {
	if g := e.group; g.Cancels() && len(g.survivors) < g.Limit && !e.LacksDefinition && !e.IsChild {
		g.survivors = append(g.survivors, e.member)
	}
}

// isPushedOut reports whether the newer runs seen so far leave no room for this one.
func (e *entry) isPushedOut() bool {
	g := e.group
	if !g.Cancels() || len(g.survivors) < g.Limit || !areKnownToBeNewer(g.survivors, e.Arrival) || !e.ArrivedHere {
		return false
	}
	// Creating or editing a control cancels no started run by itself.
	hasNeverStarted := e.state == Waiting && !e.Resumes
	return hasNeverStarted || !g.survivors[0].Arrival.At.Before(g.Since)
}

func (e *entry) superseded() Cause {
	return Cause{Reason: Superseded, Group: e.Group, Other: e.group.survivors[0].Ticket}
}

// awaitsSupersededRun reports whether the run waits for a run that it has superseded to stop.
func (m *member) awaitsSupersededRun() bool {
	return slices.ContainsFunc(m.entries, func(e *entry) bool { return e.isGoverned() && e.group.Cancels() && e.group.leaving > 0 })
}
