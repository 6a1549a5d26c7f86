package history

import (
	"slices"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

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
	mayHaveBeenPaused := slices.ContainsFunc(editions, func(e edition) bool {
		return e.from.After(c.arrived[r.UID].At) || e.Spec.Pauses != nil
	})
	noticed := c.LastNoticed(c.event.At)
	for _, e := range editions {
		newer := 0
		for uid, other := range c.runs {
			arrival := c.arrived[uid]
			supersedes := arrival.Revision > c.arrived[r.UID].Revision && other.Arrived().After(r.Arrived()) && arrival.At.After(e.from)
			if supersedes && isLive(other) && !other.IsChild() && !r.IsChild() && arrival.At.Before(noticed) && e.groupOf(other) == e.groupOf(r) {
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
