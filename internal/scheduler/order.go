package scheduler

import (
	"cmp"
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/units"
)

// compareRank is the order of a queue: a run that was put first, then by priority, by the load of the run's share, and by age.
func compareRank(a, b *entry) int {
	switch {
	case a.putFirst != b.putFirst:
		return cmp.Compare(b.putFirst, a.putFirst)
	case a.Priority != b.Priority:
		return cmp.Compare(b.Priority, a.Priority)
	case a.share.load != b.share.load:
		return cmp.Compare(a.share.load, b.share.load)
	case a.group.Order == v1alpha1.OrderNewestFirst:
		return compareAge(b, a)
	default:
		return compareAge(a, b)
	}
}

// compareAge puts the older run first. Where a slot is its holder's, so is a run's age.
func compareAge(a, b *entry) int {
	if a.group.SlotPerHolder {
		return cmp.Or(a.holder().compare(b.holder()), cmp.Compare(a.age, b.age))
	}
	return cmp.Compare(a.age, b.age)
}

// outranks reports whether the run goes before another of the same group.
func (e *entry) outranks(other *entry) bool { return compareRank(e, other) < 0 }

// share is one tenant's part of a group.
type share struct {
	weight float64
	used   usage
	// load is the largest part that the share holds of any resource, over its weight.
	load float64
	// queue has the runs that are in line, by rank. queue[:first] have left the line, and queue[:next] cannot start before some run ends.
	queue       []*entry
	first, next int
	// ends is the cycle's count when next was found.
	ends int
}

func (g *group) shareNamed(name string) *share {
	if s := g.sharesByName[name]; s != nil {
		return s
	}
	if g.sharesByName == nil {
		g.sharesByName = map[string]*share{}
	}
	s := &share{weight: float64(g.Weight(name)), used: make(usage, len(g.used))}
	g.shares, g.sharesByName[name] = append(g.shares, s), s
	return s
}

func (s *share) updateLoad(g *group) {
	s.load = 0
	for resource, used := range s.used {
		if used > 0 {
			s.load = max(s.load, float64(used)/float64(max(g.Capacity[resource].Amount, 1))/s.weight)
		}
	}
}

// inLine is the share's queue without the runs at its front that have left it.
func (s *share) inLine() []*entry {
	for s.first < len(s.queue) && !s.queue[s.first].isInLine() {
		s.first++
	}
	return s.queue[s.first:]
}

// line is what a group knows of the runs that are in line for it.
type line struct {
	// isContested is true if there is no room for all of them.
	isContested bool
	// smallest is what every one of them needs at least.
	smallest []Need
	firsts   firsts
}

// fillQueues ranks the runs that are in line within their shares.
func (g *group) fillQueues() {
	wanted, isFirst := slices.Clone(g.used), true
	for _, e := range g.entries {
		if !e.isQueue || !e.isInLine() {
			continue
		}
		e.share.queue = append(e.share.queue, e)
		wanted.add(e.needs)
		if isFirst {
			g.smallest, isFirst = slices.Clone(e.needs), false
		}
		for i := range g.smallest {
			g.smallest[i].Amount = min(g.smallest[i].Amount, amountOf(g.smallest[i].Resource, e.needs))
		}
	}
	g.isContested = g.exceeds(wanted)
	for _, s := range g.shares {
		slices.SortFunc(s.queue, compareRank)
	}
}

func amountOf(resource int, needs []Need) units.Amount {
	for _, need := range needs {
		if need.Resource == resource {
			return need.Amount
		}
	}
	return 0
}

// hasRoomForNone spares a look at each run of a long queue.
func (g *group) hasRoomForNone() bool {
	return slices.ContainsFunc(g.smallest, func(need Need) bool {
		return need.Amount > 0 && need.Amount > g.Capacity[need.Resource].Amount-g.used[need.Resource]+g.leaving
	})
}

// head returns the group's best-ranked run that could use its turn now, or nil.
// One that is blocked holds up no other, until it reserves.
func (c *cycle) head(g *group) (best *entry) {
	if g.hasRoomForNone() {
		return nil
	}
	for _, s := range g.shares {
		if s.ends != c.ends {
			s.next, s.ends = len(s.queue)-len(s.inLine()), c.ends
		}
		for _, e := range s.queue[s.next:] {
			if best != nil && best.outranks(e) {
				break
			}
			starter, obstacle := c.starterFor(e.member)
			if starter != nil {
				best = e
				break
			}
			// Only a reservation or a strict order can give way before some run has ended.
			if e == s.queue[s.next] && obstacle != Reserved && obstacle != OutOfOrder {
				s.next++
			}
		}
	}
	return best
}

// winner returns the run whose turn it is, given the head of some group. That head must also be
// the head of its other groups in which runs compete. If it is not, their heads are asked in turn.
func (c *cycle) winner(head *entry) *member {
	var asked []*entry
	for {
		isAsked := func(e *entry) bool { return e.member == head.member }
		if i := slices.IndexFunc(asked, isAsked); i >= 0 {
			return slices.MinFunc(append(asked[i+1:], head), c.compareGroupPrecedence).member
		}
		rival := c.rivalOf(head)
		if rival == nil {
			return head.member
		}
		asked, head = append(asked, head), rival
	}
}

// rivalOf returns the head of another contested group of the run's, if that is another run.
// A group that spans namespaces comes first, so that no tenant's own controls can settle the matter without it.
func (c *cycle) rivalOf(own *entry) (rival *entry) {
	m, ahead := own.member, c.heldBackBy(own.member)
	for _, e := range m.queues {
		holdsItBack := ahead != nil && ahead.group == e.group
		if e == own || !e.group.isContested && !holdsItBack {
			continue
		}
		switch head := c.head(e.group); {
		case head == nil, head.member == m:
		case e.group.SpansNamespaces:
			return head
		case rival == nil:
			rival = head
		}
	}
	return rival
}

// compareGroupPrecedence settles between the heads of groups whose orders contradict each other.
// The group with the least room decides, then one that stays in a namespace, and else the oldest run goes.
func (c *cycle) compareGroupPrecedence(a, b *entry) int {
	reach := func(e *entry) int {
		if e.group.SpansNamespaces {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(c.roomFor(a), c.roomFor(b)), cmp.Compare(reach(a), reach(b)), cmp.Compare(a.age, b.age))
}
