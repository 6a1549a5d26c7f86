package scheduler

import (
	"maps"
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/quota"
)

// quotaLag is how long after its start a run is counted on top of the quotas' use, if none of its pods is seen on a node.
const quotaLag = time.Minute

// addQuota counts a started run until one of its pods is on a node. By then its claims and its assistants exist too.
func (b *builder) addQuota(runs []*RunInfo, dependents *Dependents) {
	if !slices.ContainsFunc(runs, func(info *RunInfo) bool { return info.quotaNeeds != nil }) {
		return
	}
	b.out.Quotas[b.namespace.Name] = quota.Join(b.source.QuotasIn(b.namespace.Name))
	for _, info := range runs {
		r := info.Run
		if info.quotaNeeds == nil || info.ended || !b.out.stateOf(info).hasSlot() {
			continue
		}
		state := b.state.runs[r.UID]
		state.hadPod = state.hadPod || dependents.HasScheduledPod.Has(r.UID)
		// Tekton creates nothing before it has fetched the run's Pipeline.
		hasBegun := r.HasStarted() && r.Resolved
		switch until := r.Started.Add(quotaLag); {
		case state.hadPod:
		case !hasBegun:
			b.out.Uncounted.Insert(r.UID)
		case until.After(b.out.Now):
			b.out.Uncounted.Insert(r.UID)
			b.wakeAt(until)
		}
	}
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

// lacksQuota returns what a waiting run has to wait for, if anything. One at its gate has its claims and assistants already.
func (m *member) lacksQuota() (quota.Shortage, bool) {
	if m.quota == nil || !m.waitsForQuota || m.isAtGate() {
		return quota.Shortage{}, false
	}
	return m.quota.Lacks(m.quotaNeeds)
}
