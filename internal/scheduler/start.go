package scheduler

import (
	"slices"

	"github.com/tekton-usher/usher/internal/concurrency"
)

const ungoverned = "no concurrency control holds this run any more"

// start releases every run that has room in all its groups, each group in its own order.
func (c *cycle) start() {
	c.countUsage()
	for _, m := range c.members {
		switch {
		case m.shown == waiting && m.state.hasSlot():
			c.repeatRelease(m)
		case m.state == waiting && !m.frozen && len(m.groups) == 0:
			c.release(m, ReasonUngoverned, ungoverned)
		}
	}
	open := slices.DeleteFunc(slices.Clone(c.groups), func(g *Group) bool { return !g.Control.Acts() })
	for {
		open = slices.DeleteFunc(open, func(g *Group) bool { return c.head(g) == nil })
		if len(open) == 0 {
			break
		}
		c.startRound(open)
	}
	c.wakeForHandovers()
}

func (c *cycle) countUsage() {
	for _, g := range c.groups {
		for _, m := range g.members {
			if m.state.hasSlot() {
				g.reserve(m)
			}
		}
		g.fillQueue()
	}
}

func (c *cycle) mayStart(m *member) bool {
	return !m.frozen && !slices.ContainsFunc(m.groups, func(g *Group) bool { return !c.fits(g, m) })
}

// repeatRelease is for a run that keeps its slot after a release that failed. Its control
// may have been paused since, or a newer run may have superseded it. Then it is only read.
func (c *cycle) repeatRelease(m *member) {
	switch {
	case c.Backoff.Has(m.Run.UID):
	case m.state != running || len(m.Undecided) > 0 || !c.mayStart(m):
		c.starts = append(c.starts, Action{Run: m.Run, Reason: ReasonRecheck})
	case len(m.groups) == 0:
		c.release(m, ReasonUngoverned, ungoverned)
	default:
		c.release(m, ReasonSlotFree, tookSlot(m))
	}
}

// startRound starts the runs that are at the head of all their groups. If the groups'
// orders contradict each other so that there is none, the oldest head goes.
func (c *cycle) startRound(open []*Group) {
	var oldest *member
	started := false
	for _, g := range open {
		m := c.head(g)
		switch {
		case m == nil:
		case !slices.ContainsFunc(m.groups, func(other *Group) bool { return c.head(other) != m }):
			c.admit(m)
			started = true
		case oldest == nil || compareArrival(m.RunInfo, oldest.RunInfo) < 0:
			oldest = m
		}
	}
	if !started {
		c.admit(oldest)
	}
}

// admit gives the run its slots in all its groups at once.
func (c *cycle) admit(m *member) {
	message, overdrawn := tookSlot(m), false
	for _, g := range m.groups {
		overdrawn = g.reserve(m) || overdrawn
	}
	if overdrawn {
		message += ", since the older run has not stopped within the handoverTimeout"
	}
	c.release(m, ReasonSlotFree, message)
}

func tookSlot(m *member) string { return "took a slot in " + describeGroups(m.groups) }

func (c *cycle) release(m *member, reason Reason, message string) {
	if m.tentative {
		m.frozen = true
		return
	}
	m.state = running
	change := concurrency.ReleaseInto(m.Run, m.Assignment, c.Index)
	c.starts = append(c.starts, Action{Run: m.Run, Change: change, Reason: reason, Message: message})
}

func (c *cycle) wakeForHandovers() {
	for _, g := range c.groups {
		if g.Control.HandoverTimeout == nil {
			continue
		}
		for _, m := range g.queue {
			if due := m.Arrived.Add(g.Control.HandoverTimeout.Duration); m.state == waiting && due.After(c.Now) {
				c.wakeAt(due)
			}
		}
	}
}
