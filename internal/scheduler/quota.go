package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tekton-usher/usher/internal/quota"
)

// addQuota counts a started run until one of its pods is on a node. By then its claims and its assistants exist too.
func (b *builder) addQuota(runs []*RunInfo, dependents *Dependents) {
	if !slices.ContainsFunc(runs, func(info *RunInfo) bool { return info.quotaNeeds != nil }) {
		return
	}
	var shown []quota.Need
	for _, info := range runs {
		r := info.Run
		if info.quotaNeeds == nil || info.ended || !b.out.stateOf(info).hasSlot() {
			continue
		}
		state := b.state.runs[r.UID]
		state.hadPod = state.hadPod || dependents.HasScheduledPod.Has(r.UID)
		// Tekton creates nothing before it has fetched the run's Pipeline.
		hasBegun := r.HasStarted() && r.Resolved
		switch until := r.Started.Add(quota.Lag); {
		case state.hadPod:
		case !hasBegun:
			b.out.Uncounted.Insert(r.UID)
		case until.After(b.out.Now):
			b.out.Uncounted.Insert(r.UID)
			b.wakeAt(until)
		}
		if !b.out.Uncounted.Has(r.UID) {
			shown = append(shown, info.quotaNeeds...)
		}
	}
	room := quota.Join(b.source.QuotasIn(b.namespace.Name))
	b.wakeAt(b.state.outlook.Update(room, shown, b.out.Now))
	b.out.Quotas[b.namespace.Name] = room
}

// countQuota gives each run under waitForQuota its namespace's room, less what the Uncounted runs are about to take.
func (c *cycle) countQuota() {
	if len(c.Quotas) == 0 {
		return
	}
	rooms := make(map[string]quota.Room, len(c.Quotas))
	for namespace, room := range c.Quotas {
		rooms[namespace] = maps.Clone(room)
	}
	for _, m := range c.members {
		if room := rooms[m.Run.Namespace]; m.quotaNeeds != nil && len(room) > 0 {
			m.quota = room
		}
		if m.quota != nil && m.state.hasSlot() && c.Uncounted.Has(m.Run.UID) {
			m.quota.Take(m.quotaNeeds)
		}
	}
}

// lacksQuota returns what a waiting run has to wait for, if anything.
func (m *member) lacksQuota() (quota.Shortage, bool) {
	if m.quota == nil || !m.waitsForQuota {
		return quota.Shortage{}, false
	}
	if other := m.leavesQuotaFor; other != nil && other.state == waiting {
		return m.quota.Lacks(m.quotaNeeds, other.quotaNeeds...)
	}
	return m.quota.Lacks(m.quotaNeeds)
}

func (e *entry) outranks(other *entry) bool {
	return e.Run.Namespace == other.Run.Namespace && cmp.Or(cmp.Compare(other.priority, e.priority), e.group.compareAge(e, other)) < 0
}

func (e *entry) mayReserveQuota() bool {
	return e.queuesHere && e.group.Control.WaitsForQuota && e.quota != nil && e.couldUseItsTurn() && e.quota.WillHave(e.quotaNeeds)
}

func (c *cycle) markPassedForQuota(taker *member) {
	for _, own := range taker.queues {
		if taker.quota == nil || !own.group.Control.WaitsForQuota {
			continue
		}
		first := own
		for _, e := range own.group.entries {
			if e.outranks(first) && e.mayReserveQuota() && e.quota.IsShortOfAny(e.quotaNeeds, taker.quotaNeeds) {
				first = e
			}
		}
		if record := first.currentRecord(); first != own && record.passedForQuota.IsZero() {
			record.passedForQuota = c.Now
			first.newRecord = &record
		}
	}
}

func (c *cycle) reserveQuota() {
	var reservers []*member
	for _, m := range c.members {
		passed := m.currentRecord().passedForQuota
		if passed.IsZero() || m.leavesQuotaFor != nil {
			continue
		}
		for _, e := range m.queues {
			if !e.mayReserveQuota() || passed.Add(e.group.Control.ReserveAfter).After(c.Now) {
				continue
			}
			reservers = append(reservers, m)
			for _, other := range e.group.entries {
				if e.outranks(other) && other.leavesQuotaFor == nil && !slices.Contains(reservers, other.member) {
					other.leavesQuotaFor = m
				}
			}
		}
	}
}
