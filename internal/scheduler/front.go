package scheduler

import "slices"

// What a run asks for may depend on remote Tasks. Those are fetched only for the runs near the front of a queue,
// so that thousands of waiting runs cost the origins and the API server no more than a few do.

// FrontLength is how many of a group's waiting runs are near its front.
const FrontLength = 16

// Sizing says how a request's needs follow from its run's pods.
type Sizing uint8

// The sizings. The zero value is that of needs which do not depend on pods.
const (
	Measured Sizing = iota + 1
	// LowerBound lacks the pods of Tasks that have yet to be fetched. Such a run does not start.
	LowerBound
	// Outdated was measured so long ago that its Tasks may have been edited. Such a run is given its room in its turn, and measured again.
	Outdated
)

// findFronts lets no tenant keep others from the front. A run that waits for another group is not near it,
// and one that waits for quota or for a rare resource counts only against the runs of its own namespace.
func (c *cycle) findFronts() {
	for _, g := range c.groups {
		var waiting []*entry
		for _, e := range g.entries {
			if e.Sizing != 0 && e.isQueue && e.couldUseItsTurn() {
				waiting = append(waiting, e)
			}
		}
		slices.SortFunc(waiting, compareRank)
		ofAll, byNamespace := 0, map[string]int{}
		for _, e := range waiting {
			// Those ahead may all be waiting for one that reserves.
			if e.reservation != nil {
				c.bringToFront(e)
			}
			if ofAll == FrontLength || byNamespace[e.Namespace] == FrontLength {
				continue
			}
			switch reason, in := c.obstacleOfKnownNeeds(e.member); {
			case reason != NoQuota && in != nil && in.group != g:
				continue
			case reason != NoQuota && (reason != Full && reason != Reserved || e.lacksWhatAllNeed()):
				ofAll++
			}
			byNamespace[e.Namespace]++
			c.bringToFront(e)
		}
	}
}

func (c *cycle) bringToFront(e *entry) {
	e.group.isMeasuring = e.group.isMeasuring || e.Sizing == LowerBound
	if !e.isNearFront {
		e.isNearFront, c.front = true, append(c.front, e.Ticket)
	}
}

func (e *entry) lacksWhatAllNeed() bool {
	g := e.group
	return slices.ContainsFunc(e.needs, func(need Need) bool {
		capacity := g.Capacity[need.Resource]
		isCommon := slices.Contains([]string{"", "cpu", "memory", "pods"}, capacity.Name)
		return isCommon && need.Amount > capacity.Amount-g.used[need.Resource]-g.promised[need.Resource]
	})
}

// mayFitOnceMeasured is true of a run that has room for what is known of its needs, while the front of its queue is being measured.
// No bound of a queue cancels it meanwhile.
func (c *cycle) mayFitOnceMeasured(m *member) bool {
	e := m.lowerBound()
	return m.awaitsMeasure || e != nil && e.group.isMeasuring && m.isInLine() && c.fullestQueue(m) == nil
}

// lowerBound returns a queue in which the run's needs are not known yet, or nil.
func (m *member) lowerBound() *entry {
	if i := slices.IndexFunc(m.queues, func(e *entry) bool { return e.Sizing == LowerBound }); i >= 0 {
		return m.queues[i]
	}
	return nil
}

// awaitsTasksInLine is lowerBound, unless the run is to be given its known needs in its turn, and so keeps its place in its locks.
// Under a strict order it stays in line instead, where it holds back those behind it.
func (c *cycle) awaitsTasksInLine(m *member) (Reason, *entry) {
	switch e := m.lowerBound(); {
	case e == nil, c.isForecast:
		return "", nil
	case !m.isNearFront:
		return FarBack, e
	case e.group.KeepsStrictOrder():
		return FetchingTasks, e
	default:
		return "", nil
	}
}
