package scheduler

import (
	"maps"
	"slices"

	"github.com/tekton-usher/usher/internal/quota"
)

// A run that lacks quota is out of line, and smaller runs pass it. So that those cannot starve it, it reserves that quota
// reserveAfter later, against the runs of its own namespace that come after it.

// shareOutQuotas gives each run under waitForQuota its namespace's room, less what the uncounted runs are about to take.
func (c *cycle) shareOutQuotas() {
	if len(c.Quotas) == 0 {
		return
	}
	rooms := make(map[string]quota.Room, len(c.Quotas))
	for namespace, room := range c.Quotas {
		rooms[namespace] = maps.Clone(room)
	}
	for _, m := range c.exceptions {
		if room := rooms[m.Namespace]; m.Quota.Needs != nil && len(room) > 0 {
			m.quota = room
		}
		if m.Quota.IsUncounted {
			m.quota.Take(m.Quota.Needs)
		} else {
			m.quota.Take(m.Quota.Headroom)
		}
	}
}

// quotaQueue returns a queue that has the run wait for quota, or nil.
func (m *member) quotaQueue() *entry {
	if m.quota == nil || m.Quota.HasBegun {
		return nil
	}
	if i := slices.IndexFunc(m.queues, func(e *entry) bool { return e.group.WaitsForQuota }); i >= 0 {
		return m.queues[i]
	}
	return nil
}

// shortage returns the quota that a waiting run has to wait for, or nil.
func (m *member) shortage() *quota.Shortage {
	if m.quotaQueue() == nil {
		return nil
	}
	var reserved []quota.Need
	if other := m.leavesQuotaFor; other != nil && other.state == Waiting {
		reserved = other.Quota.Needs
	}
	if shortage, found := m.quota.Lacks(m.Quota.Needs, reserved...); found {
		return new(shortage)
	}
	return nil
}

// mayReserveQuota is false where the quota would lie idle for nothing, as beside a claim that nobody deletes.
func (m *member) mayReserveQuota() bool {
	return m.quotaQueue() != nil && m.couldUseItsTurn() && m.quota.WillHave(m.Quota.Needs)
}

// goesFirstForQuota goes by rank in a queue that both runs wait in, and otherwise by age.
// A run that waits for a group of its own holds up no other, since that may be a lock which is held for hours.
func (c *cycle) goesFirstForQuota(m, other *member) bool {
	if m == other || m.Namespace != other.Namespace || other.quotaQueue() == nil {
		return false
	}
	goesFirst := m.age < other.age
	for _, e := range m.queues {
		i := slices.IndexFunc(other.queues, func(others *entry) bool { return others.group == e.group })
		switch {
		case i < 0 && !c.fits(e):
			return false
		case i >= 0 && e.group.WaitsForQuota:
			goesFirst = e.outranks(other.queues[i])
		}
	}
	return goesFirst
}

// markPassedForQuota is called once a run has taken its quota. It passes the first of the runs that are now short of any of that.
func (c *cycle) markPassedForQuota(taker *member) {
	if taker.quotaQueue() == nil {
		return
	}
	first := taker
	for _, m := range c.exceptions {
		if c.goesFirstForQuota(m, first) && m.mayReserveQuota() && m.quota.IsShortOfAny(m.Quota.Needs, taker.Quota.Needs) {
			first = m
		}
	}
	if first != taker && first.record().PassedForQuota.IsZero() {
		c.editRecord(first).PassedForQuota = c.Now
	}
}

// reserveQuota goes from the oldest run on. A run that reserves leaves room for no other, so two never wait for each other.
func (c *cycle) reserveQuota() {
	var reservers []*member
	for _, m := range c.exceptions {
		passed := m.Record.PassedForQuota
		if passed.IsZero() || m.leavesQuotaFor != nil || !m.mayReserveQuota() || passed.Add(m.quotaQueue().group.ReserveAfter).After(c.Now) {
			continue
		}
		reservers = append(reservers, m)
		for _, other := range c.exceptions {
			if other.leavesQuotaFor == nil && !other.IsChild && c.goesFirstForQuota(m, other) && !slices.Contains(reservers, other) {
				other.leavesQuotaFor = m
			}
		}
	}
}
