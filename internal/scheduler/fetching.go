package scheduler

import (
	"slices"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/times"
)

// A run that waits for a fetch has no slot and is in no line, so an origin that is down keeps no room idle for long.
// But a slow fetch must not change the order either. So for a while, younger runs leave room for it in each group that it may join.

// fetchPatience leaves time to start a run within the 30 seconds that are promised.
const fetchPatience = 25 * time.Second

// addFetching files a run under each control whose groups it may join.
func (c *cycle) addFetching(m *member) {
	if m.hasYieldedSlots() {
		return
	}
	for _, membership := range slices.Concat(m.Memberships, m.Undecided) {
		c.fetching[membership.Control] = append(c.fetching[membership.Control], fetchingRun{m, membership})
	}
	// A pause also stops cancels, and this run may turn out to be under it.
	isPaused := func(s concurrency.Membership) bool { return s.Control.Mode == v1alpha1.ControlModePaused }
	m.frozen = m.frozen || slices.ContainsFunc(m.Undecided, isPaused)
}

// fetchingRun is a run that waits for a fetch, with what is known of its group under one control.
type fetchingRun struct {
	*member

	membership concurrency.Membership
}

func (f fetchingRun) mayJoin(g *Group) bool {
	switch {
	case f.state != waiting || f.pausedBy != nil:
		return false
	case !g.Control.SpansNamespaces && f.Run.Namespace != g.Namespace:
		return false
	case slices.ContainsFunc(f.Undecided, func(s concurrency.Membership) bool { return s.Control == g.Control }):
		return f.membership.MayBecome(g.Membership)
	default:
		return f.membership.Hash == g.Hash
	}
}

// waitsForOlderFetch returns a queue in which the run would take the turn of an older one that is still being fetched.
func (c *cycle) waitsForOlderFetch(m *member) *entry {
	if len(c.fetching) == 0 {
		return nil
	}
	for _, e := range m.queues {
		if e.group.Control.Order != v1alpha1.OrderNewestFirst && c.leavesRoomForFetches(e) {
			return e
		}
	}
	return nil
}

// waitsOnlyForOlderFetch reports whether the run would start, if no older run were being fetched.
func (c *cycle) waitsOnlyForOlderFetch(m *member) bool {
	return c.waitsForOlderFetch(m) != nil && m.isInLine() && c.fitsItsQueues(m)
}

func (c *cycle) leavesRoomForFetches(e *entry) bool {
	room, control := c.roomFor(e), e.group.Control
	for _, older := range c.fetching[control] {
		if older.arrival > e.arrival {
			break
		}
		if !older.mayJoin(e.group) || !c.keepsTurn(older.member, e) {
			continue
		}
		if room--; room <= 0 || control.KeepsStrictOrder() {
			return true
		}
	}
	return false
}

// keepsTurn reports whether the younger run still has to reckon with the older one.
func (c *cycle) keepsTurn(older *member, younger *entry) bool {
	since := older.fetchingSince
	// When an origin is back, it answers the runs that have waited for it in any order, and they must still start in theirs.
	if older.Run.Namespace == younger.Run.Namespace {
		since = times.Latest(since, times.Latest(younger.Arrived, younger.fetchedAt))
	}
	until := since.Add(fetchPatience)
	if until.After(c.Now) {
		c.wakeAt(until)
	}
	return until.After(c.Now)
}

// hasYieldedSlots is true of a started run that has given up its slots for the sake of other teams, since its fetch stalls.
func (m *member) hasYieldedSlots() bool { return m.state == waiting && m.isStalled && m.wasReleased() }

// keepsSlotWhileStalled is true in a namespace's own queue under strict order, such as a deploy lock. That must stay in order.
func (e *entry) keepsSlotWhileStalled() bool {
	control := e.group.Control
	isOwnLock := control.KeepsStrictOrder() && !control.SpansNamespaces && control.FairShare == nil
	return e.hasYieldedSlots() && e.queuesHere && isOwnLock && control.Order != v1alpha1.OrderNewestFirst
}

// setAsideBehindStalls takes the runs that wait for such a slot out of line, so that they hold up no other team in a shared queue.
func (c *cycle) setAsideBehindStalls() {
	for _, g := range c.groups {
		if !slices.ContainsFunc(g.entries, (*entry).keepsSlotWhileStalled) {
			continue
		}
		for _, e := range g.entries {
			if e.state == waiting && e.queuesHere && !c.fits(e, nil) {
				e.behindStall = g
			}
		}
	}
}

// leaveFetchesToTekton hands on the runs whose Pipelines usher has failed to fetch. They take no slot.
func (c *cycle) leaveFetchesToTekton() {
	for _, m := range c.members {
		isFree := m.pausedBy == nil && !c.Backoff.Has(m.uid)
		if m.fetchHasFailed && m.state == waiting && isFree {
			c.starts = append(c.starts, Action{
				Run: m.Run, Change: concurrency.LeaveFetchToTekton(m.Run), Reason: ReasonFetchFailed,
				Message: "usher could not fetch its Pipeline, so Tekton tries. The run creates no task until it has a slot",
			})
		}
	}
}
