package scheduler

import (
	"slices"

	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/units"
)

// A run whose Tasks have not been fetched seems to need little or nothing. For the order, it is taken to be like the runs around it.

func (c *cycle) findUnmeasured() {
	if len(c.front) == 0 || c.isForecast {
		return
	}
	unmeasured, hasNext := map[string][]*member{}, map[*group]bool{}
	for _, m := range c.members {
		e := m.lowerBound()
		if e == nil || m.TasksAreOverdue || !m.isInLine() {
			continue
		}
		// Under a strict order, the next run to reach the front keeps its turn too.
		isNext := !m.isNearFront && e.group.KeepsStrictOrder() && !hasNext[e.group]
		if isNext {
			hasNext[e.group] = true
		} else if !m.isNearFront {
			continue
		}
		if reason, _ := c.obstacleOfKnownNeeds(m); reason == "" {
			unmeasured[m.Namespace] = append(unmeasured[m.Namespace], m)
		}
	}
	c.unmeasured = unmeasured
}

// behindUnmeasured returns a queue in which the run would take the room or the quota of older ones, if those turned out to be as large.
// Fetches end in any order, and the runs must still start in theirs. No run waits for another tenant's Tasks.
func (c *cycle) behindUnmeasured(m *member) *entry {
	if len(c.unmeasured[m.Namespace]) == 0 || m.lowerBound() != nil {
		return nil
	}
	for _, e := range m.queues {
		if !e.reserves && e.host() == nil && c.fits(e) && c.leavesRoomForUnmeasured(e) {
			return e
		}
	}
	if e := m.quotaQueue(); e != nil && c.leavesQuotaForUnmeasured(e) {
		return e
	}
	return nil
}

func (c *cycle) leavesRoomForUnmeasured(e *entry) bool {
	return slices.ContainsFunc(e.needs, func(need Need) bool {
		amount := need.Amount
		for _, other := range c.unmeasured[e.Namespace] {
			if rival := other.queueIn(e.group); rival != nil && rival.Sizing == LowerBound && rival.goesBefore(e) {
				amount = amount.Plus(other.yetToTake(need.Amount, rival.amountOf(need.Resource)))
			}
		}
		return amount > c.free(e, need) || amount > need.Amount && e.group.KeepsStrictOrder()
	})
}

// The runs of a namespace share its quota, whatever their groups.
func (c *cycle) leavesQuotaForUnmeasured(e *entry) bool {
	var left []quota.Need
	for _, other := range c.unmeasured[e.Namespace] {
		if rival := other.quotaQueue(); rival == nil || !rival.goesBefore(e) {
			continue
		}
		for _, need := range e.Quota.Needs {
			need.Amount = other.yetToTake(need.Amount, quota.AmountOf(need.Resource, other.Quota.Needs))
			left = append(left, need)
		}
	}
	_, lacksQuota := e.quota.Lacks(e.Quota.Needs, left...)
	return lacksQuota && e.shortage() == nil
}

// goesBefore is never true of a younger run, or a stream of new ones would keep the room idle.
func (e *entry) goesBefore(other *entry) bool {
	isBeingMeasured := e.isNearFront || e.group.isMeasuring
	return isBeingMeasured && e.age < other.age && (e.group != other.group || compareRank(e, other) < 0)
}

// yetToTake is how much of its guessed need the run has not been given in this cycle.
func (m *member) yetToTake(guessed, known units.Amount) units.Amount {
	if m.awaitsMeasure {
		return max(0, guessed-known)
	}
	return max(guessed, known)
}

func (m *member) queueIn(g *group) *entry {
	if i := slices.IndexFunc(m.queues, func(e *entry) bool { return e.group == g }); i >= 0 {
		return m.queues[i]
	}
	return nil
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
	largest, lacksQuota := make(usage, len(g.Capacity)), map[string]bool{}
	for _, e := range slices.SortedFunc(slices.Values(g.entries), compareRank) {
		if !e.isQueue || !e.couldUseItsTurn() {
			continue
		}
		for _, need := range e.needs {
			largest[need.Resource] = max(largest[need.Resource], need.Amount)
		}
		lacksQuota[e.Namespace] = lacksQuota[e.Namespace] || e.shortage() != nil
		if e.Sizing != LowerBound {
			continue
		}
		if e.needs = largest.asNeeds(); lacksQuota[e.Namespace] {
			e.aside = &Cause{Reason: NoQuota}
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
