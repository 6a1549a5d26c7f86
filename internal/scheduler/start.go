package scheduler

import (
	"cmp"
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
)

const ungoverned = "no concurrency control holds this run any more"

// start releases every run that has room in all its groups, each group in its own order.
func (c *cycle) start() {
	c.countUsage()
	for _, m := range c.members {
		switch {
		case m.state.hasSlot() && m.shown == waiting:
			c.repeatRelease(m)
		case len(m.queues) == 0 && m.isInLine():
			c.admit(m)
		}
	}
	for _, g := range c.groups {
		for head := c.head(g); head != nil; head = c.head(g) {
			c.admit(c.starterFor(c.winner(head)))
		}
	}
	c.wakeForHandovers()
}

func (c *cycle) countUsage() {
	for _, g := range c.groups {
		g.countSlots()
	}
	c.setAsideBehindStalls()
	c.reserveQuota()
	for _, g := range c.groups {
		g.fillQueues()
	}
	c.markOlderTwins()
	c.findDue()
	c.updateReservations()
}

func (c *cycle) fitsItsQueues(m *member) bool {
	return !slices.ContainsFunc(m.queues, func(e *entry) bool { return !c.fits(e, nil) })
}

func (c *cycle) fitsEverywhere(m *member) bool {
	return c.fitsItsQueues(m) && m.isInLine() && c.waitsForOlderFetch(m) == nil && !m.waitsForOthersRules()
}

// starterFor returns the run that starts on this one's turn, or nil. That is the run itself, unless a strict order
// holds it back. Then it lends its turn to the run ahead, or a release would starve behind a run of low priority.
func (c *cycle) starterFor(m *member) *member {
	if !c.fitsEverywhere(m) || c.reservedAgainst(m) != nil {
		return nil
	}
	if ahead := c.heldBackBy(m); ahead != nil {
		return c.starterFor(ahead.member)
	}
	return m
}

// repeatRelease is for a run that keeps its slot after a release that failed. Its control
// may have been paused since, or a newer run may have superseded it. Then it is only read.
func (c *cycle) repeatRelease(m *member) {
	switch {
	case c.Backoff.Has(m.Run.UID):
	case m.state != running || m.AwaitsDefinition || m.frozen || !c.fitsItsQueues(m) || c.GivingWay.Has(m.uid):
		c.starts = append(c.starts, Action{Run: m.Run, Reason: ReasonRecheck})
	default:
		c.release(m, "")
	}
}

// winner returns the run whose turn it is, given the head of some group. That head must also be
// the head of its other groups in which runs compete. If it is not, their heads are asked in turn.
func (c *cycle) winner(head *entry) *member {
	var asked []*entry
	for {
		isAsked := func(e *entry) bool { return e.member == head.member }
		if i := slices.IndexFunc(asked, isAsked); i >= 0 {
			return slices.MinFunc(append(asked[i+1:], head), c.compareSay).member
		}
		rival := c.rivalOf(head.member)
		if rival == nil {
			return head.member
		}
		asked, head = append(asked, head), rival
	}
}

// rivalOf returns the head of a contested group of the run's, if that is another run.
// A group that spans namespaces comes first, so that no tenant's own controls can settle the matter without it.
func (c *cycle) rivalOf(m *member) (rival *entry) {
	ahead := c.heldBackBy(m)
	for _, e := range m.queues {
		holdsItBack := ahead != nil && ahead.group == e.group
		if !e.group.isContested && !holdsItBack {
			continue
		}
		switch head := c.head(e.group); {
		case head.member == m:
		case e.group.Control.SpansNamespaces:
			return head
		case rival == nil:
			rival = head
		}
	}
	return rival
}

// compareSay settles between the heads of groups whose orders contradict each other.
// The group with the least room decides, then one that stays in a namespace, and else the oldest run goes.
func (c *cycle) compareSay(a, b *entry) int {
	reach := func(e *entry) int {
		if e.group.Control.SpansNamespaces {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(c.roomFor(a), c.roomFor(b)), cmp.Compare(reach(a), reach(b)), cmp.Compare(a.arrival, b.arrival))
}

// admit gives the run what it needs in all its groups at once.
func (c *cycle) admit(m *member) {
	remark := ""
	for _, e := range m.entries {
		c.markPassed(e)
	}
	for _, e := range m.entries {
		e.occupy()
		if g := e.group; e.queuesHere && g.Control.HandoverTimeout != nil && g.isOverdrawn(g.used) {
			remark = ", since the older run has not stopped within the handoverTimeout"
		}
	}
	m.quota.Take(m.quotaNeeds)
	c.markPassedForQuota(m)
	if m.tentative {
		m.frozen, m.hasItsSlots = true, true
	} else {
		c.release(m, remark)
	}
	c.updateReservations()
}

func (c *cycle) release(m *member, remark string) {
	m.state = running
	action := Action{
		Run: m.Run, Change: concurrency.ReleaseInto(m.Run, m.Assignment, c.Index), Reason: ReasonUngoverned, Message: ungoverned,
		Released: m.RunInfo,
	}
	if groups := m.groups(); len(groups) > 0 {
		action.Reason, action.Message = ReasonSlotFree, "took a slot in "+describeGroups(groups)+remark
	}
	for _, demand := range m.demands {
		standing := m.currentRecord().under(demand.Control)
		standing.Holds = holding(demand)
		if standing.Holds != nil {
			m.newRecord = new(m.currentRecord().with(demand.Control, standing))
		}
	}
	if m.isAtGate() && m.Run.HasStarted() && c.Now.Sub(m.Run.Started) > briefWait {
		action.Change.RestartTimeouts(c.Now)
	}
	action.Change.DropAnnotation(v1alpha1.AnnotationQueueRecord)
	if stamp := m.currentRecord().stamp(m.RunInfo, true); stamp != "" && !m.omitsStamp {
		action.Change.SetAnnotation(v1alpha1.AnnotationQueueRecord, stamp)
	}
	c.starts = append(c.starts, action)
}

func (c *cycle) wakeForHandovers() {
	for _, g := range c.groups {
		if g.Control.HandoverTimeout == nil {
			continue
		}
		for _, e := range g.entries {
			if due := e.Arrived.Add(g.Control.HandoverTimeout.Duration); e.state == waiting && due.After(c.Now) {
				c.wakeAt(due)
			}
		}
	}
}
