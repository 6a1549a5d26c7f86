package scheduler

import (
	"fmt"
	"slices"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// Audit is what a control in Audit mode would have done to a run.
type Audit struct {
	Run     *run.Run
	Control *concurrency.Control
	// Cancels is false where the run would have waited.
	Cancels bool
	Message string
}

func (c *cycle) audit() []Audit {
	var audits []Audit
	for _, g := range c.groups {
		if g.Control.Acts() || slices.ContainsFunc(g.entries, func(e *entry) bool { return slices.Contains(e.unranked, g.Control) }) {
			continue
		}
		if g.Control.Cancels() {
			audits = append(audits, g.auditCancels()...)
		} else {
			audits = append(audits, c.auditQueue(g)...)
		}
	}
	return audits
}

func (g *Group) auditCancels() []Audit {
	var audits []Audit
	for _, e := range slices.Backward(g.entries) {
		if !e.state.isLive() {
			continue
		}
		if g.pushesOut(e.member) {
			audits = append(audits, Audit{e.Run, g.Control, true, fmt.Sprintf("%s would cancel this run: %s", g.Control, g.supersededBy())})
		}
		g.spare(e.member)
	}
	return audits
}

// auditQueue lets the runs into an empty copy of the group, oldest first. Nothing is preempted,
// so a run that arrived in a full group would have waited whatever its rank.
func (c *cycle) auditQueue(g *Group) []Audit {
	var audits []Audit
	replay := newGroup(g.Membership, g.Namespace)
	for _, e := range g.entries {
		if !e.state.hasSlot() {
			continue
		}
		demand := e.DemandUnder(g.Control)
		if g.Control.NeverFits(demand.Needs) {
			audits = append(audits, Audit{e.Run, g.Control, true, fmt.Sprintf("%s would cancel this run: %s", g.Control, demand.Excess())})
			continue
		}
		replay.used.reserve(e.needs)
		why := c.whyHeld(&entry{member: e.member, group: replay, needs: e.needs})
		if why == "" || e.state != running {
			continue
		}
		if rank := demand.Describe(); rank != "" {
			why += " (" + rank + ")"
		}
		audits = append(audits, Audit{Run: e.Run, Control: g.Control, Message: fmt.Sprintf("%s would hold this run: %s", g, why)})
	}
	return audits
}

func (c *cycle) whyHeld(e *entry) string {
	control := e.group.Control
	// Later the quotas may show the run's own claims.
	if control.WaitsForQuota && c.New.Has(e.Run.UID) && !e.Run.HasStarted() {
		if shortage, found := c.Quotas[e.Run.Namespace].Lacks(e.quotaNeeds); found {
			return "it would wait for " + shortage.String()
		}
	}
	need, isShort := c.shortOf(e, nil)
	if !isShort {
		return ""
	}
	if capacity := control.Capacity[need.Resource]; capacity.Name != "" {
		return fmt.Sprintf("its capacity of %s is %s", capacity.Name, capacity.Amount)
	}
	return fmt.Sprintf("its limit is %d", control.Limit)
}
