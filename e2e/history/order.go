package history

import (
	"cmp"
	"maps"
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
	full := slices.DeleteFunc(slices.Clone(editions), func(e edition) bool { return len(c.rivals(e, started))+2 <= e.limit() })
	if len(full) == 0 {
		return
	}
	for _, other := range c.runs {
		theirs := c.steadyEditions(other)
		sharesGroup := func(e edition) bool { return e.groupOf(other) == e.groupOf(started) }
		hasSameGroups := len(theirs) == len(editions) && holdsForAll(editions, sharesGroup)
		// A run that is past its queue's timeout has no turn, although its cancel may be stored after this start.
		hasTimedOut := slices.ContainsFunc(editions, func(e edition) bool { return e.timesOut(other, c.event.At) })
		// A run that waits for a fetch at its gate has no turn either.
		if !other.Held() || other.IsResolving() || other.Deleting || !hasSameGroups || hasTimedOut {
			continue
		}
		if holdsForAll(editions, func(e edition) bool { return c.goesBefore(e, other, started) }) {
			c.report(InOrder, "%s started in %s before %s", started.Key(), full[0].groupOf(started), other.Name)
		}
	}
}

func holdsForAll(editions []edition, holds func(edition) bool) bool {
	return !slices.ContainsFunc(editions, func(e edition) bool { return !holds(e) })
}

// goesBefore reports whether usher must have known that it was the turn of a, and not of b.
func (c *checker) goesBefore(e edition, a, b *run.Run) bool {
	isOlder := func(a, b *run.Run) bool {
		return a.Arrived().Before(b.Arrived()) && c.arrived[a.UID].Revision < c.arrived[b.UID].Revision
	}
	// The older run may be the one that the newer supersedes.
	if e.Spec.Strategy != v1alpha1.StrategyQueue {
		return false
	}
	// A run that asks for less may pass, and so may one of another share.
	request := v1alpha1.AnnotationRequestPrefix
	differs := func(name string) bool { return a.Annotations[request+name] != b.Annotations[request+name] }
	share := ptr.Deref(e.queue().FairShare, v1alpha1.FairShare{})
	isOtherShare := e.queue().FairShare != nil && a.Namespace+"/"+a.Labels[share.Label] != b.Namespace+"/"+b.Labels[share.Label]
	if isOtherShare || slices.ContainsFunc(slices.Collect(maps.Keys(e.Spec.Capacity)), differs) {
		return false
	}
	switch e.order() {
	case v1alpha1.OrderOldestFirst:
		return isOlder(a, b)
	case v1alpha1.OrderNewestFirst:
		return isOlder(b, a) && c.event.At.Sub(c.arrived[a.UID].At) > c.Lag
	default:
		return false
	}
}

func isLive(r *run.Run) bool {
	return !r.Finished() && !r.Deleting && !r.SpecStatus.Cancels() && !r.Cancelling() && !r.UserPending()
}

// LastNoticed is the time before which usher must have acted on every cancel that was due.
func (t Terms) LastNoticed(now time.Time) time.Time {
	allowance := t.WorkTime
	for _, stall := range slices.Backward(t.Stalled) {
		if stall.From.Before(now) && now.Sub(stall.To) < allowance {
			allowance += min(stall.To.Sub(stall.From), now.Sub(stall.From))
		}
	}
	return now.Add(-max(t.Lag, allowance))
}

// checkNotOverdue looks at the last version in which a run waited or ran, and at how long a control had wanted it cancelled by then.
func (c *checker) checkNotOverdue(r *run.Run) {
	editions := c.steadyEditions(r)
	if !isLive(r) || slices.ContainsFunc(editions, edition.paused) {
		return
	}
	mayHaveBeenPaused := slices.ContainsFunc(editions, func(e edition) bool { return e.from.After(c.arrived[r.UID].At) })
	noticed := c.LastNoticed(c.event.At)
	for _, e := range editions {
		newer := 0
		for uid, other := range c.runs {
			arrival := c.arrived[uid]
			supersedes := arrival.Revision > c.arrived[r.UID].Revision && other.Arrived().After(r.Arrived()) && arrival.At.After(e.from)
			if supersedes && isLive(other) && arrival.At.Before(noticed) && e.groupOf(other) == e.groupOf(r) {
				newer++
			}
		}
		// Tekton must have started a released run before usher may cancel it.
		startedLongAgo := r.HasStarted() && r.Started.Before(noticed)
		isCancellable := r.Held() || startedLongAgo
		isSuperseded := e.Spec.Strategy != v1alpha1.StrategyQueue && newer >= e.limit() && isCancellable
		hasTimedOut := r.Held() && !r.IsResolving() && !mayHaveBeenPaused && e.timesOut(r, noticed)
		if isSuperseded || hasTimedOut {
			c.report(DueCancelHappens, "%s was left in %s for more than %s after its cancel was due", r.Key(), e.groupOf(r), c.Lag)
		}
	}
}
