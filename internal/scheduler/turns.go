package scheduler

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Under SlotPerHolder and strict order, a PipelineRun that is still building keeps its turn in the groups that its tasks will join.
// Otherwise a newer run with a faster build would deploy first, and the older one would then deploy over it.

// Turn is a started PipelineRun's place in such a group.
type Turn struct {
	Policy string
	// Group is empty for the moment in which the run's pipeline is not known. It then keeps its turn in any.
	Group    string
	Priority int64
	// Awaits are the waiting tasks and children that must start before the run can reach the group.
	Awaits []types.UID
}

type turn struct {
	*member
	*Turn
}

func (c *cycle) addTurns(m *member) {
	for i := range m.Turns {
		t := turn{m, &m.Turns[i]}
		c.turns[t.Policy] = append(c.turns[t.Policy], t)
	}
}

// isKeptIn is false once the run has taken its slot in the group.
func (t turn) isKeptIn(g *group) bool {
	isItsGroup := t.Group == g.id || t.Group == "" && (g.SpansNamespaces || t.Namespace == g.entries[0].Namespace)
	return isItsGroup && t.state != 0 && !slices.ContainsFunc(g.byHolder[t.ID], func(e *entry) bool { return e.seat.isTaken })
}

// isAheadOf is compareRank without the shares' loads.
func (t turn) isAheadOf(e *entry) bool {
	rank := cmp.Or(cmp.Compare(e.putFirst, t.putFirst), cmp.Compare(e.Priority, t.Priority), t.holder().compare(e.holder()))
	return rank < 0 && t.ID != e.holder().ID && e.host() == nil && t.isKeptIn(e.group)
}

// turnAhead returns a turn that the run has to wait for in this group, or nil. It prefers one that is certain.
func (c *cycle) turnAhead(e *entry) (ahead *turn) {
	for i, t := range c.turns[e.Policy] {
		if t.isAheadOf(e) {
			if ahead = &c.turns[e.Policy][i]; t.Group != "" {
				break
			}
		}
	}
	return ahead
}

// behindOlderRun returns a queue in which the run would take another's turn, or nil.
func (c *cycle) behindOlderRun(m *member) *entry {
	if len(c.turns) == 0 {
		return nil
	}
	if i := slices.IndexFunc(m.queues, func(e *entry) bool { return c.turnAhead(e) != nil }); i >= 0 {
		return m.queues[i]
	}
	return nil
}

func (c *cycle) expectedIn(g *group) (expected []*Ticket) {
	for _, t := range c.turns[g.ID] {
		hasReachedIt := len(g.byHolder[t.ID]) > 0
		if t.Group == g.id && !hasReachedIt {
			expected = append(expected, t.Ticket)
		}
	}
	return expected
}
