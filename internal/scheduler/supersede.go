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
		groups := m.groups()
		if i := slices.IndexFunc(groups, func(g *Group) bool { return g.pushesOut(m) }); i >= 0 && !m.frozen {
			c.cancelSuperseded(m, groups[i])
			continue
		}
		for _, g := range groups {
			g.spare(m)
		}
	}
}

// arrivedIn reports whether the run had this group when it arrived. Only there can newer runs cause its cancel.
// Otherwise a misspelt grouping key, which puts all runs into one group, would cancel all but the newest.
func (m *member) arrivedIn(g *Group) bool {
	if g.Control.IsUnchangedSince(m.Arrived) {
		return true // If its label says otherwise, its user has moved it.
	}
	if hash, isStamped := m.Run.Labels[g.Control.Label()]; isStamped {
		return hash == g.Hash
	}
	return !g.LacksAKey() // It arrived before the control selected it.
}

// succeeds reports whether the run waits for a run that it has superseded to stop.
func (m *member) succeeds() bool {
	return slices.ContainsFunc(m.groups(), func(g *Group) bool { return g.Control.Cancels() && g.leaving > 0 })
}

func (g *Group) spare(m *member) {
	if g.Control.Cancels() && len(g.survivors) < g.Control.Limit && !m.LacksDefinition {
		g.survivors = append(g.survivors, m)
	}
}

// pushesOut reports whether the newer runs seen so far leave no room for m.
func (g *Group) pushesOut(m *member) bool {
	if !g.Control.Cancels() || len(g.survivors) < g.Control.Limit || !areKnownToBeNewer(g.survivors, m.RunInfo) || !m.arrivedIn(g) {
		return false
	}
	// Creating or editing a control cancels no started run by itself.
	return m.state == waiting && !m.wasReleased() || !g.survivors[0].Arrived.Before(g.Control.Since)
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
