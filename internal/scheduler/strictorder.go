package scheduler

import (
	"slices"

	"github.com/tekton-usher/usher/internal/concurrency"
)

// With reserveAfter 0s, no run takes anything that a run ranked above it needs too.

// firsts has the best-ranked run in line for each of a group's resources.
type firsts struct {
	byResource []*entry
	// admitted is the cycle's count when they were found.
	admitted int
}

func (c *cycle) firstsOf(g *Group) []*entry {
	if g.firsts.byResource != nil && g.firsts.admitted == c.admitted {
		return g.firsts.byResource
	}
	found := make([]*entry, len(g.used))
	for _, s := range g.shares {
		for _, e := range s.inLine() {
			if !e.isInLine() {
				continue
			}
			for _, need := range e.needs {
				if first := found[need.Resource]; first == nil || g.compareRank(e, first) < 0 {
					found[need.Resource] = e
				}
			}
			if g.Control.Limit != concurrency.NoLimit {
				break // All the others need a slot, as this one does.
			}
		}
	}
	g.firsts = firsts{byResource: found, admitted: c.admitted}
	return found
}

// ahead returns a run that must start before this one, in its group.
func (c *cycle) ahead(m *member) *entry {
	for _, e := range m.queues {
		if !e.group.Control.KeepsStrictOrder() {
			continue
		}
		firsts := c.firstsOf(e.group)
		for _, need := range e.needs {
			if first := firsts[need.Resource]; first != nil && e.group.compareRank(first, e) < 0 {
				return first
			}
		}
	}
	return nil
}

// heldBackBy returns a run that a strict order puts before this one.
// Where two strict orders contradict each other, runs would wait for each other for ever, so the oldest of those goes.
func (c *cycle) heldBackBy(m *member) *entry {
	first := c.ahead(m)
	if first == nil {
		return nil
	}
	var seen []*member
	for e := first; e != nil && e.arrival >= m.arrival && !slices.Contains(seen, e.member); e = c.ahead(e.member) {
		if e.member == m {
			return nil
		}
		seen = append(seen, e.member)
	}
	return first
}
