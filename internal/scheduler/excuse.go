package scheduler

import (
	"cmp"
	"time"

	"github.com/tekton-usher/usher/internal/times"
)

// briefFetch is the longest wait for a fetch that counts towards a timeout. Most fetches are too quick to be worth a record.
const briefFetch = 5 * time.Second

// excuse stops the timeout's clock for the runs that are paused or wait for quota or a slow fetch, and starts it again for the others.
func (c *cycle) excuse() {
	candidates := c.exceptions
	if len(c.fetching)+len(c.unmeasured) > 0 {
		candidates = c.members // Any may be waiting for an older run's fetch.
	}
	for _, m := range candidates {
		if m.state != Waiting || len(m.queues) == 0 && m.fetch() == nil {
			continue
		}
		var pausedSince time.Time
		since := c.excusedSince(m)
		if m.Gate(Paused) != nil {
			pausedSince = since
		}
		excused, paused := m.record().Excused.runningSince(since, c.Now), m.record().Paused.runningSince(pausedSince, c.Now)
		if excused != m.record().Excused || paused != m.record().Paused {
			record := c.editRecord(m)
			record.Excused, record.Paused = excused, paused
		}
	}
}

// excusedSince is zero for a run whose wait counts. It looks back as far as is known, since this leader may be new.
func (c *cycle) excusedSince(m *member) time.Time {
	pause := m.pausedBy()
	if pause != nil && !pause.Deleted {
		return times.Latest(m.Arrival.At, times.Latest(pause.Since, pause.PausedSince))
	}
	if since := c.waitsForFetchSince(m); !since.IsZero() && c.isDue(since.Add(c.briefFetchOf(m))) {
		return since
	}
	assistant := m.Gate(NoAssistant)
	switch lacksQuota := m.shortage() != nil; {
	case lacksQuota && m.Quota.IsFirstLook && m.Record.Excused.Total == 0:
		return m.Arrival.At
	case lacksQuota, pause != nil, assistant != nil && !assistant.KeepsTurn:
		return c.Now
	default:
		return time.Time{}
	}
}

func (m *member) pausedBy() *Policy {
	if gate := m.Gate(Paused); gate != nil {
		for _, e := range m.queues {
			if e.Group == gate.Group {
				return e.group.Policy
			}
		}
	}
	return nil
}

// waitsForFetchSince is zero unless the run waits for its own fetch, or has a timeout and waits only for an older run's.
func (c *cycle) waitsForFetchSince(m *member) time.Time {
	if fetch := m.fetch(); fetch != nil {
		return fetch.Since
	}
	if c.behindOlderFetch(m) != nil && m.isInLine() && c.fullestQueue(m) == nil && c.shortestTimeout(m) > 0 {
		// It may have waited for a slot until the latest pass.
		return times.Latest(times.Latest(m.Arrival.At, m.FetchedAt), c.Now.Add(-c.briefFetchOf(m)))
	}
	return time.Time{}
}

// briefFetchOf keeps a fetch from using up a short timeout.
func (c *cycle) briefFetchOf(m *member) time.Duration {
	return min(cmp.Or(c.shortestTimeout(m)/4, briefFetch), briefFetch)
}

// shortestTimeout is that of the queues which the run may wait in, or 0.
func (c *cycle) shortestTimeout(m *member) (shortest time.Duration) {
	consider := func(policy *Policy) {
		if policy.Timeout > 0 {
			shortest = min(cmp.Or(shortest, policy.Timeout), policy.Timeout)
		}
	}
	for _, e := range m.entries {
		consider(e.group.Policy)
	}
	for _, prospect := range m.Prospects {
		consider(c.Policies[prospect.Policy])
	}
	return shortest
}
