package scheduler

import (
	"maps"
	"slices"

	"github.com/tekton-usher/usher/internal/quota"
)

// A run that lacks quota is out of line, and smaller runs pass it. So that those cannot starve it, it reserves that quota
// reserveAfter later, against the runs of its own namespace and group that are ranked below it.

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
		}
	}
}

// quotaQueue returns a queue that has the run wait for quota, or nil.
func (m *member) quotaQueue() *entry {
	if m.quota == nil {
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
func (e *entry) mayReserveQuota() bool {
	return e.quota != nil && e.isQueue && e.group.WaitsForQuota && e.couldUseItsTurn() && e.quota.WillHave(e.Quota.Needs)
}

func (e *entry) outranksInItsNamespace(other *entry) bool {
	return e.Namespace == other.Namespace && e.outranks(other)
}

// markPassedForQuota is called once a run has taken its quota. It passes the best-ranked run that is now short of any of that.
func (c *cycle) markPassedForQuota(taker *member) {
	for _, own := range taker.queues {
		if taker.quota == nil || !own.group.WaitsForQuota {
			continue
		}
		first := own
		for _, e := range own.group.entries {
			if e.outranksInItsNamespace(first) && e.mayReserveQuota() && e.quota.IsShortOfAny(e.Quota.Needs, taker.Quota.Needs) {
				first = e
			}
		}
		if first != own && first.record().PassedForQuota.IsZero() {
			c.editRecord(first.member).PassedForQuota = c.Now
		}
	}
}

// reserveQuota goes from the oldest run on. A run that reserves leaves room for no other, so two never wait for each other.
func (c *cycle) reserveQuota() {
	var reservers []*member
	for _, m := range c.exceptions {
		passed := m.Record.PassedForQuota
		if passed.IsZero() || m.leavesQuotaFor != nil {
			continue
		}
		for _, e := range m.queues {
			if !e.mayReserveQuota() || passed.Add(e.group.ReserveAfter).After(c.Now) {
				continue
			}
			reservers = append(reservers, m)
			for _, other := range e.group.entries {
				if e.outranksInItsNamespace(other) && other.leavesQuotaFor == nil && !slices.Contains(reservers, other.member) {
					other.leavesQuotaFor = m
				}
			}
		}
	}
}
