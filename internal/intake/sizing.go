package intake

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// Where a control counts pods, a run's Evaluation is asked for again as more becomes known. The last answer stands meanwhile.
//
//	arrival ──────► near the front ──► its turn ──────────────► start ──► a task ends ──► …
//	local Tasks     remote Tasks       any edit since then      the outline is kept, and what is done is left out

const (
	// fetchPatience is how long a run waits for its remote Tasks. Then it goes by what is known, and leaves them to Tekton.
	fetchPatience = 20 * time.Second
	// turnPatience is how long younger runs wait for it, even if it cannot be measured at all.
	turnPatience = fetchPatience + 5*time.Second
	firstPoll    = 100 * time.Millisecond
	// A run that has waited for longer than freshFor is measured again in its turn, since its Tasks may have been edited.
	freshFor = time.Minute
)

// Fetch says what an Evaluation does about the remote Tasks of a run that has not started.
type Fetch uint8

const (
	// ReadOnly takes those that have been fetched.
	ReadOnly Fetch = iota
	// Request asks for the others.
	Request
	// GiveUp withdraws the requests that have no answer, so that Tekton makes its own.
	GiveUp
)

// sizing is what is remembered of an evaluation under a control that Measures.
type sizing struct {
	// facts are the last Evaluation's. They have the outline once the run has started.
	facts                      concurrency.Facts
	measuredAt, nearFrontSince time.Time
	// isDue is true from an outdated run's turn until the next answer.
	isDue bool
	// progress is that of the run when it was last asked for.
	progress progress
}

type progress struct {
	hasTasks bool
	done     int
}

// forNext gives an Evaluation what is known from the earlier ones.
func (s *sizing) forNext(asked *Evaluation) *sizing {
	if !asked.Control.Measures(asked.Facts) {
		return nil
	}
	s = cmp.Or(s, &sizing{})
	asked.Facts.Outline, asked.Facts.Done = s.facts.Outline, s.facts.Done
	s.facts = asked.Facts
	return s
}

// approach notes that the run is near the front of a queue, and reports whether that is news.
func (s *runState) approach(now time.Time) (isNews bool) {
	for _, e := range s.evaluations {
		if e.sizing != nil && e.sizing.nearFrontSince.IsZero() {
			e.sizing.nearFrontSince, isNews = now, isNews || e.demand.AwaitsTasks()
		}
	}
	return isNews
}

// measureAgain gives the run's remote Tasks a new chance too. It reports whether that is news.
func (s *runState) measureAgain(now time.Time) (isNews bool) {
	for _, e := range s.evaluations {
		if e.sizing != nil && !e.sizing.isDue {
			e.sizing.isDue, e.sizing.nearFrontSince, isNews = true, now, true
		}
	}
	return isNews
}

func (b *builder) isOutdated(state *runState) bool {
	return state.info.IsHeld() && slices.ContainsFunc(state.evaluations, func(e *evaluation) bool {
		return e.sizing != nil && !e.sizing.measuredAt.IsZero() && b.awaitedUntil(e.sizing.measuredAt.Add(freshFor)) == overdue
	})
}

func (b *builder) tasksAreOverdue(state *runState) bool {
	return state.info.IsHeld() && slices.ContainsFunc(state.evaluations, func(e *evaluation) bool {
		isFetching := e.sizing != nil && !e.sizing.nearFrontSince.IsZero() && e.demand.AwaitsTasks()
		return isFetching && b.awaitedUntil(e.sizing.nearFrontSince.Add(turnPatience)) == overdue
	})
}

// giveUpIfLate is for a request that keeps failing.
func (e *evaluation) giveUpIfLate(now time.Time) {
	if e.asked.Fetch == Request && !e.sizing.nearFrontSince.Add(fetchPatience).After(now) {
		e.asked.Fetch = GiveUp
	}
}

// addSizings comes after addRuns, since it looks at the runs' children.
func (b *builder) addSizings() {
	for _, state := range b.measured {
		for _, e := range state.evaluations {
			switch {
			case e.sizing == nil || e.asked != nil || e.answer != nil:
			case state.info.IsHeld():
				b.measureNearFront(state.info.Run, e)
			case state.info.shown == scheduler.Running:
				b.measureTheRest(state.info.Run, e)
			}
		}
	}
}

func (b *builder) measureNearFront(r *run.Run, e *evaluation) {
	since, measuredAt := e.sizing.nearFrontSince, e.sizing.measuredAt
	if since.IsZero() || !e.demand.AwaitsTasks() && !e.sizing.isDue {
		return
	}
	giveUpAt := since.Add(fetchPatience)
	if !measuredAt.Before(since) && giveUpAt.After(b.now) {
		if due := measuredAt.Add(max(firstPoll, measuredAt.Sub(since)/4)); due.After(b.now) {
			b.wakeAt(due)
			return
		}
	}
	fetch := Request
	if !giveUpAt.After(b.now) {
		fetch = GiveUp
	}
	b.askAgain(r, e, fetch)
}

func (b *builder) measureTheRest(r *run.Run, e *evaluation) {
	done := sets.New(r.Progress.Skipped...)
	for task, children := range b.childrenOf(r) {
		// Tekton lists a matrix once it has created all of it.
		if listed := r.Progress.Children[task]; listed > 0 && len(children) >= listed && !slices.ContainsFunc(children, b.isAtWork) {
			done.Insert(task)
		}
	}
	if current := (progress{r.HasTasks, len(done)}); current != e.sizing.progress {
		e.sizing.progress, e.sizing.facts.Done = current, done
		b.askAgain(r, e, ReadOnly)
	}
}

func (b *builder) isAtWork(child *run.Run) bool {
	return !child.Finished() || b.tree.Active.Has(child.UID)
}

func (b *builder) askAgain(r *run.Run, e *evaluation, fetch Fetch) {
	e.asked = &Evaluation{Control: e.demand.Control, Run: r, Facts: e.sizing.facts, Fetch: fetch, state: e}
	b.addEvaluation(e)
}

// accept notes an answer that was worked out from the outline.
func (s *sizing) accept(outline *peak.Outline, r *run.Run, now time.Time) {
	if s.measuredAt, s.isDue = now, false; r.HasTasks && outline != nil && outline.Unfetched == 0 {
		s.facts.Outline = outline
	}
}

func sizingOf(demand concurrency.Demand, isOutdated bool) scheduler.Sizing {
	switch {
	case demand.Measured == nil:
		return 0
	case demand.AwaitsTasks():
		return scheduler.LowerBound
	case isOutdated:
		return scheduler.Outdated
	default:
		return scheduler.Measured
	}
}
