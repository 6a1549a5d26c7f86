package scheduler

import (
	"slices"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/times"
)

// A run that waits for a fetch has no slot and is in no line, so an origin that is down keeps no room idle for long.
// But a slow fetch must not change the order either. So for a while, younger runs leave room for it in each group that it may join.

// fetchPatience leaves time to start a run within the 30 seconds that are promised.
const fetchPatience = 25 * time.Second

// Prospect is what is known of a run's group under one control, while its definition is being fetched.
type Prospect struct {
	Policy string
	// Group is empty if it depends on the definition. Values then has nil for each grouping key that the definition may set.
	Group  string
	Values []*string
}

// prospective is a run that waits for a fetch, with one of its prospects.
type prospective struct {
	*member

	prospect Prospect
}

// fetch returns the run's gate, if it waits for a fetch.
func (m *member) fetch() *Gate { return m.Gate(Fetching, Stalled) }

// hasYieldedSlots is true of a started run that has given up its slots for the sake of other teams, since its fetch stalls.
func (m *member) hasYieldedSlots() bool {
	return m.state == Waiting && m.Resumes && m.Gate(Stalled) != nil
}

func (c *cycle) addProspects(m *member) {
	if m.state != Waiting || m.hasYieldedSlots() || m.Gate(Paused) != nil {
		return
	}
	for _, prospect := range m.Prospects {
		c.fetching[prospect.Policy] = append(c.fetching[prospect.Policy], prospective{m, prospect})
	}
}

// mayJoin reports whether the run may turn out to be in the other's group.
func (p prospective) mayJoin(other *entry) bool {
	if p.prospect.Group != "" {
		return p.prospect.Group == other.Group
	}
	mayBecome := func(known, value *string) bool { return known == nil || value != nil && *known == *value }
	return (other.group.SpansNamespaces || p.Namespace == other.Namespace) && slices.EqualFunc(p.prospect.Values, other.Values, mayBecome)
}

// behindOlderFetch returns a queue in which the run would take the turn of an older one that is still being fetched.
func (c *cycle) behindOlderFetch(m *member) *entry {
	if e := c.behindUnmeasured(m); e != nil || len(c.fetching) == 0 {
		return e
	}
	for _, e := range m.queues {
		if e.group.Order != v1alpha1.OrderNewestFirst && m.putFirst == 0 && e.host() == nil && c.leavesRoomForFetches(e) {
			return e
		}
	}
	return nil
}

func (c *cycle) leavesRoomForFetches(e *entry) bool {
	room := c.roomFor(e)
	for _, older := range c.fetching[e.Policy] {
		if older.age > e.age {
			break
		}
		if older.state != Waiting || !older.mayJoin(e) || c.isDue(keepsTurnUntil(older.member, e.member)) {
			continue
		}
		if room--; room <= 0 || e.group.KeepsStrictOrder() {
			return true
		}
	}
	return false
}

// keepsTurnUntil is how long the younger run has to reckon with the older one.
func keepsTurnUntil(older, younger *member) time.Time {
	since := older.fetch().Since
	// When an origin is back, it answers the runs that have waited for it in any order, and they must still start in theirs.
	if older.Namespace == younger.Namespace {
		since = times.Latest(since, times.Latest(younger.Arrival.At, younger.FetchedAt))
	}
	return since.Add(fetchPatience)
}

// keepsSlotWhileStalled is true in a namespace's own queue under strict order, such as a deploy lock. That must stay in order.
func (e *entry) keepsSlotWhileStalled() bool {
	g := e.group
	isOwnLock := g.KeepsStrictOrder() && !g.SpansNamespaces && g.FairShare == nil && g.Order != v1alpha1.OrderNewestFirst
	return isOwnLock && e.hasYieldedSlots() && e.isQueue
}

// setAsideBehindStalls takes the runs that wait for such a slot out of line, so that they hold up no other team in a shared queue.
func (c *cycle) setAsideBehindStalls() {
	for _, g := range c.groups {
		if !slices.ContainsFunc(g.entries, (*entry).keepsSlotWhileStalled) {
			continue
		}
		for _, e := range g.entries {
			if e.state == Waiting && e.aside == nil && e.isQueue && !c.fits(e) {
				e.aside = &Cause{Reason: OlderFetch, Group: g.id}
			}
		}
	}
}
