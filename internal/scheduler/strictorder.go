package scheduler

import (
	"cmp"
	"slices"
)

// With reserveAfter 0s, no run takes anything that a run ranked above it needs too.

// firsts has the best-ranked run in line for each of a group's resources.
type firsts struct {
	byResource []*entry
	// atHome has the first runs that wait for a control of their own namespace, in a group that spans namespaces.
	// They hold back only their own tenant's runs.
	atHome map[tenantsResource]*entry
	// epoch is the cycle's when they were found.
	epoch int
}

type tenantsResource struct {
	share     *share
	namespace string
	resource  int
}

func (c *cycle) firstsOf(g *group) firsts {
	if g.firsts.byResource == nil || g.firsts.epoch != c.epoch {
		found := firsts{byResource: make([]*entry, len(g.used)), atHome: map[tenantsResource]*entry{}, epoch: c.epoch}
		for _, s := range g.shares {
			c.findFirsts(found, s)
		}
		g.firsts = found
	}
	return g.firsts
}

func (c *cycle) findFirsts(found firsts, s *share) {
	for _, e := range s.inLine() {
		if c.looks++; !e.isInLine() {
			continue
		}
		isAtHome := e.group.SpansNamespaces && (found.ofItsTenant(e) != nil || c.waitsAtHome(e.member))
		for _, need := range e.needs {
			if isAtHome {
				key := tenantsResource{s, e.Namespace, need.Resource}
				found.atHome[key] = cmp.Or(found.atHome[key], e)
			} else if first := found.byResource[need.Resource]; first == nil || e.outranks(first) {
				found.byResource[need.Resource] = e
			}
		}
		if !isAtHome && e.group.Limit != NoLimit && len(e.needs) > 0 {
			return // All the others need a slot, as this one does.
		}
	}
}

// ofItsTenant returns a run of the same tenant that waits at home and is ahead of this one, or nil.
func (f firsts) ofItsTenant(e *entry) *entry {
	for _, need := range e.needs {
		if first := f.atHome[tenantsResource{e.share, e.Namespace, need.Resource}]; first != nil && first.outranks(e) {
			return first
		}
	}
	return nil
}

// aheadIn returns a run that must start before this one in this group, or nil.
func (c *cycle) aheadIn(e *entry) *entry {
	if !e.group.KeepsStrictOrder() {
		return nil
	}
	firsts := c.firstsOf(e.group)
	if first := firsts.ofItsTenant(e); first != nil {
		return first
	}
	for _, need := range e.needs {
		if first := firsts.byResource[need.Resource]; first != nil && first.outranks(e) {
			return first
		}
	}
	return nil
}

// ahead is aheadIn for any of the run's queues.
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
	var seen []*member
	for e := first; e != nil && e.age >= m.age && !slices.Contains(seen, e.member); e = c.ahead(e.member) {
		if e.member == m {
			return nil
		}
		seen = append(seen, e.member)
	}
	return first
}
