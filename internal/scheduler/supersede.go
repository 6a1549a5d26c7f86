package scheduler

import (
	"fmt"
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// supersede cancels the runs that newer ones have pushed out of a group with a
// cancel strategy. Going from the newest down, a run that is itself cancelled
// pushes out no other.
func (c *cycle) supersede() {
	if !c.anyControl((*concurrency.Control).Cancels) {
		return
	}
	for _, m := range slices.Backward(c.members) {
		if m.tentative || !m.state.isLive() {
			continue
		}
		exposed := m.exposure()
		if i := slices.IndexFunc(exposed, func(g *Group) bool { return g.pushesOut(m) }); i >= 0 && !m.frozen {
			c.cancelSuperseded(m, exposed[i])
			continue
		}
		for _, g := range m.groups() {
			g.spare(m)
		}
	}
}

// exposure lists the groups in which a run can be superseded. They include one
// that it was started in for lack of a key which its remote Pipeline then gave
// it: its successors lack that key too, and would otherwise just wait for its slot.
func (m *member) exposure() []*Group {
	groups := m.groups()
	for _, kept := range m.entries[min(len(m.Memberships), len(m.entries)):] {
		selected := slices.ContainsFunc(m.groups(), func(g *Group) bool { return g.Control == kept.group.Control })
		if selected && kept.group.LacksAKey() {
			groups = append(groups, kept.group)
		}
	}
	return groups
}

// succeeds reports whether the run waits for a run that it has superseded to stop.
func (m *member) succeeds() bool {
	return slices.ContainsFunc(m.groups(), func(g *Group) bool { return g.Control.Cancels() && g.leaving > 0 })
}

func (g *Group) spare(m *member) {
	if g.Control.Cancels() && len(g.survivors) < g.Control.Limit {
		g.survivors = append(g.survivors, m)
	}
}

// pushesOut reports whether the newer runs seen so far leave no room for m.
func (g *Group) pushesOut(m *member) bool {
	if !g.Control.Cancels() || len(g.survivors) < g.Control.Limit || !areKnownToBeNewer(g.survivors, m.RunInfo) {
		return false
	}
	// Creating or editing a control cancels no started run by itself.
	return m.state == waiting || !g.survivors[0].Arrived.Before(g.Control.Since)
}

func (g *Group) supersededBy() string {
	return fmt.Sprintf("superseded by %s %s", g.Control.Kind, g.survivors[0].Run.Name)
}

func (c *cycle) cancelSuperseded(m *member, g *Group) {
	if m.state == waiting {
		c.cancelWaiting(m, g.Control, ReasonSuperseded, g.supersededBy())
		return
	}
	m.state = stopping
	// Tekton cancels from its list of children, which is stale just after a release.
	if m.Run.HasStarted() {
		message := g.Control.String() + ": " + g.supersededBy()
		c.cancels = append(c.cancels, Action{
			Run: m.Run, Change: concurrency.Cancel(m.Run, gentlest(m.groups()), message), Reason: ReasonSuperseded, Message: message,
		})
	}
}

func gentlest(groups []*Group) run.Status {
	has := func(strategy v1alpha1.Strategy) bool {
		return slices.ContainsFunc(groups, func(g *Group) bool { return g.Control.Strategy == strategy })
	}
	switch {
	case has(v1alpha1.StrategyGracefullyStop):
		return run.StoppedRunFinally
	case has(v1alpha1.StrategyGracefullyCancel):
		return run.CancelledRunFinally
	default:
		return run.Cancelled
	}
}
