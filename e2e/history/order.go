package history

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

// steadyEditions returns the editions that select the run. It returns none if usher may be acting on either of two.
func (c *checker) steadyEditions(r *run.Run) (selecting []edition) {
	for _, all := range c.controls {
		recent := c.recent(all)
		if !slices.ContainsFunc(recent, func(e edition) bool { return e.groupOf(r) != "" }) {
			continue
		}
		if len(recent) > 1 {
			return nil
		}
		selecting = append(selecting, recent[0])
	}
	return selecting
}

func (e edition) queue() v1alpha1.QueueSpec { return ptr.Deref(e.Spec.Queue, v1alpha1.QueueSpec{}) }

func (e edition) order() v1alpha1.QueueOrder {
	return cmp.Or(e.queue().Order, v1alpha1.OrderOldestFirst)
}

func (e edition) timesOut(r *run.Run, by time.Time) bool {
	return e.queue().Timeout != nil && r.Arrived().Add(e.queue().Timeout.Duration).Before(by)
}

// checkOrder compares a run that has just started with the held runs that have the very same groups.
// Runs with other groups may be blocked elsewhere, and two that both have room may be written in any order.
func (c *checker) checkOrder(started *run.Run) {
	editions := c.steadyEditions(started)
	waiting := c.waitingBeside(started, editions)
	for _, other := range waiting {
		isFull := func(e edition) bool { return !e.admits(append(c.rivals(e, started), started, other)...) }
		full := slices.IndexFunc(editions, isFull)
		if full >= 0 && holdsForAll(editions, func(e edition) bool { return c.goesBefore(e, other, started) }) {
			c.report(InOrder, "%s started in %s before %s", started.Key(), editions[full].groupOf(started), other.Name)
		}
	}
	if len(editions) == 1 {
		c.checkReservation(editions[0], started, waiting)
	}
}

// waitingBeside returns the held runs that have the started run's groups, and a turn in them.
func (c *checker) waitingBeside(started *run.Run, editions []edition) (waiting []*run.Run) {
	for _, other := range c.runs {
		sharesGroup := func(e edition) bool { return e.groupOf(other) == e.groupOf(started) }
		hasSameGroups := len(c.steadyEditions(other)) == len(editions) && holdsForAll(editions, sharesGroup)
		// A run that is past its queue's timeout has no turn, although its cancel may be stored after this start.
		hasTurn := func(e edition) bool {
			return !e.timesOut(other, c.event.At) && e.holds(other) && !e.mayWaitForQuota(other)
		}
		if other.Held() && !c.hasLostTurnToFetch(other) && !other.Deleting && hasSameGroups && holdsForAll(editions, hasTurn) {
			waiting = append(waiting, other)
		}
	}
	return waiting
}

// fetchAllowance is how long a run must keep its turn while its definition is fetched.
// The promise to the younger runs is 30 seconds, and usher needs some of them to start those.
const fetchAllowance = 20 * time.Second

// hasLostTurnToFetch is true of a run that waits for a fetch at its gate,
// and of one whose definition is late, until usher must have seen the answer.
func (c *checker) hasLostTurnToFetch(r *run.Run) bool {
	fetched := cmp.Or(c.fetched[r.UID], c.event.At)
	isLate := r.Ref != nil && r.Ref.Resolver != "" && fetched.Sub(c.arrived[r.UID].At) > fetchAllowance
	return r.IsResolving() || isLate && c.event.At.Sub(fetched) <= c.Lag
}

func holdsForAll(editions []edition, holds func(edition) bool) bool {
	return !slices.ContainsFunc(editions, func(e edition) bool { return !holds(e) })
}

// goesBefore reports whether usher must have known that it was the turn of a, and not of b, which has just started.
func (c *checker) goesBefore(e edition, a, b *run.Run) bool {
	// Under a cancel strategy the older run may be the one that the newer supersedes. A run that asks for less may pass.
	if e.Spec.Strategy != v1alpha1.StrategyQueue || e.asksForLess(b, a) || c.mayJump(e, b) {
		return false
	}
	isKnown := c.isOlder(a, b) || c.event.At.Sub(c.arrived[a.UID].At) > c.Lag ||
		!e.hasRules() && c.wasDecidedAfter(e, b, c.arrived[a.UID].At)
	// A reservation overtakes every run but an older one that is just like it.
	isAlike := e.priorityOf(a) == e.priorityOf(b) && e.shareOf(a) == e.shareOf(b) && !e.asksForLess(a, b)
	return isKnown && c.isRankedAbove(e, a, b) && (isAlike || !c.mayReserve(b))
}

// isRankedAbove goes by priority, then by the shares' loads, and then by age.
func (c *checker) isRankedAbove(e edition, a, b *run.Run) bool {
	switch {
	case e.priorityOf(a) != e.priorityOf(b):
		return e.priorityOf(a) > e.priorityOf(b)
	case e.shareOf(a) != e.shareOf(b):
		// Only with the last slot is it certain that usher has counted no other runs than these.
		rivals := c.rivals(e, b)
		return len(rivals)+1 == e.limit() && e.loadOf(e.shareOf(a), rivals) < e.loadOf(e.shareOf(b), rivals)
	case e.Spec.SlotPer == run.PipelineRun:
		return e.order() != v1alpha1.OrderNewestFirst && c.isOlder(c.rootOf(a), c.rootOf(b))
	case e.order() == v1alpha1.OrderNewestFirst:
		return c.isOlder(b, a)
	default:
		return c.isOlder(a, b)
	}
}

func (c *checker) isOlder(a, b *run.Run) bool {
	return a.Arrived().Before(b.Arrived()) && c.arrived[a.UID].Revision < c.arrived[b.UID].Revision
}

// wasDecidedAfter reports whether the run had no room yet at that time. Usher has then seen all runs that were stored by then.
func (c *checker) wasDecidedAfter(e edition, started *run.Run, at time.Time) bool {
	running := []*run.Run{started}
	for uid, span := range c.ran {
		if r := c.ever[uid]; e.groupOf(r) == e.groupOf(started) && span.From.Before(at) && (span.To.IsZero() || span.To.After(at)) {
			running = append(running, r)
		}
	}
	return at.Before(c.ran[started.UID].From) && !e.admits(running...)
}
