package scheduler

import (
	"slices"

	"github.com/tekton-usher/usher/internal/units"
)

// A run whose Tasks have not been fetched seems to need little or nothing. For the order, it is taken to be like the runs around it.

func (m *member) keepTurnUntilMeasured() {
	for _, e := range m.queues {
		if e.Sizing == LowerBound && !m.TasksAreOverdue {
			e.group.unmeasured = append(e.group.unmeasured, e)
		}
	}
}

// behindUnmeasured returns a queue in which the run would take the room of older ones, if those turned out to be as large.
// Fetches end in any order, and the runs must still start in theirs. No run waits for another tenant's Tasks.
func (c *cycle) behindUnmeasured(m *member) *entry {
	for _, e := range m.queues {
		if !m.isNearFront || e.host() != nil {
			continue
		}
		older := slices.DeleteFunc(slices.Clone(e.group.unmeasured), func(other *entry) bool {
			return other.Namespace != m.Namespace || other.age > m.age
		})
		if len(older) > 0 && !c.fitsBeside(e, older) {
			return e
		}
	}
	return nil
}

// fitsBeside reports whether the run would have room if the others, which have taken what they are known to need, needed as much as it.
func (c *cycle) fitsBeside(e *entry, others []*entry) bool {
	for _, need := range e.needs {
		amount := need.Amount
		for _, other := range others {
			amount = amount.Plus(max(0, need.Amount-other.amountOf(need.Resource)))
		}
		if amount > c.free(e, need) {
			return false
		}
	}
	_, lacksQuota := e.quota.Lacks(e.Quota.Needs, slices.Repeat(e.Quota.Needs, len(others))...)
	return !lacksQuota || e.quotaQueue() == nil
}

func (e *entry) amountOf(resource int) units.Amount {
	if i := slices.IndexFunc(e.needs, func(need Need) bool { return need.Resource == resource }); i >= 0 {
		return e.needs[i].Amount
	}
	return 0
}

// guessNeeds is for a forecast. It makes each unmeasured run as large as any ahead of it, or those at the back would seem to start first.
func (g *group) guessNeeds() {
	if !slices.ContainsFunc(g.entries, func(e *entry) bool { return e.Sizing == LowerBound }) {
		return
	}
	largest := make(usage, len(g.Capacity))
	for _, e := range slices.SortedFunc(slices.Values(g.entries), compareRank) {
		if !e.isQueue || !e.couldUseItsTurn() {
			continue
		}
		for _, need := range e.needs {
			largest[need.Resource] = max(largest[need.Resource], need.Amount)
		}
		if e.Sizing == LowerBound && e.host() == nil {
			e.needs = largest.asNeeds()
		}
	}
}

func (u usage) asNeeds() (needs []Need) {
	for resource, amount := range u {
		if amount > 0 {
			needs = append(needs, Need{Resource: resource, Amount: amount})
		}
	}
	return needs
}
