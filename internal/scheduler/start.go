package scheduler

import (
	"slices"

	"github.com/tekton-usher/usher/internal/concurrency"
)

// start releases every run that has room in all its groups, each group in its own order.
func (p *cycle) start() {
	for _, g := range p.groups {
		g.count()
	}
	for _, m := range p.members {
		if m.state == waiting && !m.frozen && len(m.groups) == 0 {
			p.release(m, ReasonUngoverned, "no concurrency control holds this run any more")
		}
	}
	open := slices.DeleteFunc(slices.Clone(p.groups), func(g *Group) bool { return !g.Control.Acts() })
	for {
		// A run that cannot start now cannot later in this plan, so each line is walked once.
		open = slices.DeleteFunc(open, func(g *Group) bool { return p.head(g) == nil })
		if len(open) == 0 {
			break
		}
		p.startRound(open)
	}
	p.wakeForHandovers()
}

// startRound starts the runs that are first in all their groups. If the groups'
// orders contradict each other so that there is none, the oldest first run goes.
func (p *cycle) startRound(open []*Group) {
	var oldest *member
	started := false
	for _, g := range open {
		m := p.head(g)
		switch {
		case m == nil:
		case !slices.ContainsFunc(m.groups, func(other *Group) bool { return p.head(other) != m }):
			p.reserve(m)
			started = true
		case oldest == nil || compareArrival(m.RunInfo, oldest.RunInfo) < 0:
			oldest = m
		}
	}
	if !started {
		p.reserve(oldest)
	}
}

func (g *Group) count() {
	for _, m := range g.members {
		if m.state == running || m.state == stopping {
			g.usage++
		}
		if m.state == stopping {
			g.leaving++
		}
	}
	g.queue = g.waitingMembers()
	sortQueue(g.Control.Order, g.queue)
}

// head returns the first run in g's line that could start now. One that is blocked elsewhere holds up no other.
func (p *cycle) head(g *Group) *member {
	for ; g.next < len(g.queue); g.next++ {
		m := g.queue[g.next]
		if m.state == waiting && !m.frozen && !slices.ContainsFunc(m.groups, func(other *Group) bool { return !p.fits(other, m) }) {
			return m
		}
	}
	return nil
}

func (p *cycle) fits(g *Group, m *member) bool {
	occupied := g.usage
	if handover := g.Control.HandoverTimeout; handover != nil && !m.Arrived.Add(handover.Duration).After(p.Now) {
		occupied -= g.leaving
	}
	return occupied < g.Control.Limit
}

func (p *cycle) reserve(m *member) {
	message := "took a slot in " + describeGroups(m.groups)
	if slices.ContainsFunc(m.groups, func(g *Group) bool { return g.usage >= g.Control.Limit }) {
		message += ", since the older run has not stopped within the handoverTimeout"
	}
	for _, g := range m.groups {
		g.usage++
	}
	p.release(m, ReasonSlotFree, message)
}

func (p *cycle) release(m *member, reason Reason, message string) {
	m.state = running
	change := concurrency.ReleaseInto(m.Run, m.Assignment, p.Index)
	p.starts = append(p.starts, Action{Run: m.Run, Change: change, Reason: reason, Message: message})
}

func (p *cycle) wakeForHandovers() {
	for _, g := range p.groups {
		if g.Control.HandoverTimeout == nil {
			continue
		}
		for _, m := range g.queue {
			if due := m.Arrived.Add(g.Control.HandoverTimeout.Duration); m.state == waiting && due.After(p.Now) {
				p.wakeAt(due)
			}
		}
	}
}
