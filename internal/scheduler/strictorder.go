package scheduler

import (
	"cmp"
	"slices"

	"github.com/tekton-usher/usher/internal/concurrency"
)

// With reserveAfter 0s, no run takes anything that a run ranked above it needs too.

// firsts has the best-ranked run in line for each of a group's resources.
type firsts struct {
	byResource []*entry
	// atHome has the runs that wait for a control of their own namespace. In a group that spans namespaces,
	// they hold back only their own tenant's runs. Otherwise one tenant's lock could keep the whole cluster idle.
	atHome map[tenantsResource]*entry
	// epoch is the cycle's when they were found.
	epoch int
}

type tenantsResource struct {
	share     *share
	namespace string
	resource  int
}

func (c *cycle) firstsOf(g *Group) firsts {
	if g.firsts.byResource != nil && g.firsts.epoch == c.epoch {
		return g.firsts
	}
	found := firsts{byResource: make([]*entry, len(g.used)), atHome: map[tenantsResource]*entry{}, epoch: c.epoch}
	for _, s := range g.shares {
		for _, e := range s.inLine() {
			if !e.isInLine() {
				continue
			}
			if g.Control.SpansNamespaces && (found.ofItsTenant(e) != nil || c.waitsAtHome(e.member)) {
				for _, need := range e.needs {
					key := tenantsResource{s, e.Run.Namespace, need.Resource}
					found.atHome[key] = cmp.Or(found.atHome[key], e)
				}
				continue
			}
			for _, need := range e.needs {
				if first := found.byResource[need.Resource]; first == nil || g.compareRank(e, first) < 0 {
					found.byResource[need.Resource] = e
				}
			}
			if g.Control.Limit != concurrency.NoLimit {
				break // All the others need a slot, as this one does.
			}
		}
	}
	g.firsts = found
	return found
}

func (f firsts) ofItsTenant(e *entry) *entry {
	for _, need := range e.needs {
		if first := f.atHome[tenantsResource{e.share, e.Run.Namespace, need.Resource}]; first != nil && e.group.compareRank(first, e) < 0 {
			return first
		}
	}
	return nil
}

// waitsAtHome reports whether a group of the run's own namespace keeps it from starting.
func (c *cycle) waitsAtHome(m *member) bool {
	reserved := c.reservedAgainst(m)
	return slices.ContainsFunc(m.queues, func(e *entry) bool {
		return !e.group.Control.SpansNamespaces && (e == reserved || !c.fits(e, nil) || c.aheadIn(e) != nil)
	})
}

func (c *cycle) aheadIn(e *entry) *entry {
	if !e.group.Control.KeepsStrictOrder() {
		return nil
	}
	firsts := c.firstsOf(e.group)
	if first := firsts.ofItsTenant(e); first != nil {
		return first
	}
	for _, need := range e.needs {
		if first := firsts.byResource[need.Resource]; first != nil && e.group.compareRank(first, e) < 0 {
			return first
		}
	}
	return nil
}

// ahead returns a run that must start before this one, in its group.
func (c *cycle) ahead(m *member) *entry {
	for _, e := range m.queues {
		if first := c.aheadIn(e); first != nil {
			return first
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
