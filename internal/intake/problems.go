package intake

import (
	"cmp"
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/times"
)

// Problem is something about a run that its user or an admin should look into.
type Problem struct {
	Run     *run.Run
	Kind    ProblemKind
	Control *concurrency.Control
	// Mistake is what is wrong with the rule or the request.
	Mistake string
	// Child is the one that waits, and TimesOutAt is when the run will, under TimeoutNear.
	Child      *run.Run
	TimesOutAt time.Time
}

// ProblemKind is also the reason of the problem's Event.
type ProblemKind string

// The kinds of problem.
const (
	// RuleFailed and InvalidRequest mean that the run asks for less, or has a lower priority, than its author meant.
	RuleFailed     ProblemKind = "RuleFailed"
	InvalidRequest ProblemKind = "InvalidRequest"
	// PeakInDoubt means that part of the run's pipeline could not be counted.
	PeakInDoubt ProblemKind = "PeakInDoubt"
	// NotHeld means that the run has started without waiting for its turn.
	NotHeld ProblemKind = "NotHeld"
	// TimeoutNear means that the run is going to time out unless one of its tasks or children gets a slot.
	TimeoutNear ProblemKind = "TimeoutNear"
)

func (b *builder) addMistakes(r *run.Run, demand concurrency.Demand) {
	// What a released run asks for was settled when it started.
	isSettled := r.Released() && assume.StoredOn(r).Holds[demand.Control.ID] != nil
	if isSettled || r.UserPending() {
		return
	}
	for _, mistake := range demand.RuleFailures {
		b.out.Problems = append(b.out.Problems, Problem{Run: r, Kind: RuleFailed, Control: demand.Control, Mistake: mistake})
	}
	for _, mistake := range demand.BadRequests {
		b.out.Problems = append(b.out.Problems, Problem{Run: r, Kind: InvalidRequest, Control: demand.Control, Mistake: mistake})
	}
	if m := demand.Measured; m != nil && len(m.Doubts) > 0 {
		b.out.Problems = append(b.out.Problems, Problem{
			Run: r, Kind: PeakInDoubt, Control: demand.Control, Mistake: concurrency.Undercounts(m.Doubts),
		})
	}
}

// addIfUnheld reports, once, a run that both the webhook and the gate have let past a queue.
func (b *builder) addIfUnheld(state *runState) {
	info := state.info
	if info.Arrival.IsStamped || info.shown != scheduler.Running || state.isReportedUnheld || info.Run.GateIsOpenByUID() {
		return
	}
	i := slices.IndexFunc(info.Memberships, func(m concurrency.Membership) bool {
		_, wasSeen := info.Run.Labels[m.Control.Label()]
		return !m.Control.IsAudit() && !m.Control.Cancels() && info.Run.Created.After(m.Control.Since) && !wasSeen
	})
	if i >= 0 {
		state.isReportedUnheld = true
		b.out.Problems = append(b.out.Problems, Problem{Run: info.Run, Kind: NotHeld, Control: info.Memberships[i].Control})
	}
}

// addIfLate warns the runs above a held child, once it has waited for half of the time that one of them had left.
// Under a pause that outlasts that time, it does so at once.
func (b *builder) addIfLate(state *runState) {
	info := state.info
	if state.isReportedLate {
		return
	}
	first, child := Problem{Kind: TimeoutNear, Child: info.Run}, info.Run
	ancestors := occupancy.Ancestors(child, b.source.Find)
	for _, above := range ancestors {
		first.TimesOutAt, child = times.Earliest(first.TimesOutAt, timesOutAt(above, child)), above
	}
	isPaused := func(m concurrency.Membership) bool {
		gates := cmp.Or(b.amended[info.Run.UID], state.ticket).Gates
		return slices.Contains(gates, scheduler.Gate{Reason: scheduler.Paused, Group: info.GroupID(m)})
	}
	isFrozen := slices.ContainsFunc(info.Memberships, func(m concurrency.Membership) bool {
		return m.Control.PausedByCalendar && isPaused(m) && m.Control.Pause.Until.After(first.TimesOutAt)
	})
	halfway := info.Arrival.At.Add(first.TimesOutAt.Sub(info.Arrival.At) / 2)
	if state.isReportedLate = !first.TimesOutAt.IsZero() && (isFrozen || b.awaitedUntil(halfway) == overdue); state.isReportedLate {
		for _, first.Run = range ancestors {
			b.out.Problems = append(b.out.Problems, first)
		}
	}
}

// timesOutAt is when a run gives up on one of its children, or zero.
func timesOutAt(parent, child *run.Run) time.Time {
	after := func(start time.Time, timeout time.Duration) time.Time {
		if timeout == 0 || start.IsZero() {
			return time.Time{}
		}
		return start.Add(timeout)
	}
	if child.IsFinally() {
		return times.Earliest(after(parent.Started, parent.WholeTimeout), after(child.Created, parent.FinallyTimeout))
	}
	return after(parent.Started, parent.Timeout)
}
