package history

import (
	"slices"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

// observerLag is how much later than usher the recorder may see a run end.
const observerLag = 2 * time.Second

// mayReserve reports whether the run has waited long enough to have a reservation.
func (c *checker) mayReserve(r *run.Run) bool {
	return slices.ContainsFunc(c.steadyEditions(r), func(e edition) bool {
		return e.reserveAfter() > 0 && c.event.At.Sub(r.Arrived()) >= e.reserveAfter()
	})
}

// checkReservation follows the oldest run of a queue that goes by age alone. No other run can have an earlier reservation there.
func (c *checker) checkReservation(e edition, started *run.Run, waiting []*run.Run) {
	goesByAge := e.Spec.Strategy == v1alpha1.StrategyQueue && e.order() == v1alpha1.OrderOldestFirst && e.queue().FairShare == nil
	if !goesByAge || len(waiting) == 0 {
		return
	}
	oldest := slices.MinFunc(waiting, func(a, b *run.Run) int { return a.Arrived().Compare(b.Arrived()) })
	if !c.isOlder(oldest, started) || !e.asksForLess(started, oldest) || e.admits(append(c.rivals(e, started), started, oldest)...) {
		return
	}
	passed := c.passed[oldest.UID]
	// A leader that is killed may not have stored that it has passed the run.
	if passed.IsZero() || slices.ContainsFunc(c.Stalled, func(s Span) bool { return s.To.After(passed) && s.From.Before(c.event.At) }) {
		c.passed[oldest.UID] = c.event.At
		return
	}
	if c.wasDecidedAfter(e, started, passed.Add(e.reserveAfter()+observerLag)) {
		c.report(RoomIsReserved, "%s took room in %s from %s, which was passed %s before",
			started.Key(), e.groupOf(started), oldest.Name, c.event.At.Sub(passed).Round(time.Second))
	}
}
