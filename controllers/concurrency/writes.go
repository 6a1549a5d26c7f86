package concurrency

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/waiting"
)

// write is a change of a run, with what is said once it has been stored.
type write struct {
	assume.Write

	info    *intake.RunInfo
	reason  events.Reason
	message string
	// control is the one that a cancel is counted under, if any.
	control *concurrency.Control
	// circle has the other runs of the deadlock that the write ends.
	circle []*run.Run
}

var cancelReasons = map[scheduler.Reason]events.Reason{
	scheduler.Superseded: events.Superseded, scheduler.QueueFull: events.QueueFull,
	scheduler.QueueTimeout: events.QueueTimeout, scheduler.ExceedsCapacity: events.ExceedsCapacity,
}

// writesFor turns the view's chores and the decision's verdicts into writes, at most one for each run. The starts are in their order.
func writesFor(view *intake.View, decision scheduler.Decision) []write {
	var starts, cancels []write
	for _, start := range decision.Starts {
		if info := view.Run(start.Ticket); !info.GivesWay() {
			change := view.Release(start)
			waiting.NoteWaited(&change, info.Run, view.Snapshot.Now)
			starts = append(starts, newWrite(info, assume.Release, change, events.Released, waiting.WhyStarted(view, start)))
		}
	}
	for _, cancel := range decision.Cancels {
		var w write
		switch info, why := view.Run(cancel.Ticket), waiting.WhyCancelled(view, cancel); {
		case cancel.Reason == scheduler.Deadlock:
			w = deadlockWrite(view, cancel, why)
		case cancel.Ticket.State == scheduler.Waiting:
			w = newWrite(info, assume.Cancel, concurrency.CancelWaiting(info.Run, why), cancelReasons[cancel.Reason], why)
		case info.Run.HasStarted():
			w = newWrite(info, assume.Cancel, concurrency.Cancel(info.Run, info.GentlestCancel(), why), cancelReasons[cancel.Reason], why)
		default:
			continue // Tekton cancels from its list of children, which is stale just after a release.
		}
		w.control = view.Run(cancel.Ticket).ControlOf(cancel.Group)
		cancels = append(cancels, w)
	}
	var others []write
	for _, chore := range view.Chores {
		others = append(others, choreWrite(chore))
	}
	// A release that has failed and is not sent again may still have been stored.
	for _, ticket := range view.Snapshot.Tickets {
		if ticket.State == scheduler.Starting && ticket.Gate(scheduler.Backoff) == nil {
			others = append(others, newWrite(view.Run(ticket), assume.Recheck, run.Change{}, "", ""))
		}
	}
	decided := runsOf(slices.Concat(starts, cancels))
	others = slices.DeleteFunc(others, func(w write) bool { return decided.Has(w.Run.UID) })
	return slices.Concat(starts, others, cancels)
}

func newWrite(info *intake.RunInfo, kind assume.Kind, change run.Change, reason events.Reason, message string) write {
	return write{Write: assume.Write{Run: info.Run, Change: change, Kind: kind}, info: info, reason: reason, message: message}
}

// deadlockWrite cancels the whole run, and not only its task that waits. Its finally tasks may still undo what it has begun.
// If it is they that wait, or the run is ending already, the cancel is a plain one.
func deadlockWrite(view *intake.View, cancel scheduler.Verdict, why string) write {
	youngest, status := view.HolderOf(cancel.Ticket), run.CancelledRunFinally
	if youngest.IsHeld() || youngest.Run.SpecStatus == run.CancelledRunFinally || youngest.Run.SpecStatus.Abrupt() {
		status = run.CancelStatus(youngest.Run.Kind)
	}
	w := newWrite(youngest, assume.Cancel, concurrency.Cancel(youngest.Run, status, why), events.Deadlock, why)
	for _, ticket := range cancel.Circle.Tickets {
		if other := view.HolderOf(ticket).Run; other.UID != youngest.Run.UID && !slices.Contains(w.circle, other) {
			w.circle = append(w.circle, other)
		}
	}
	return w
}

func choreWrite(chore intake.Chore) write {
	r, why := chore.Run, waiting.WhyChore(chore)
	cancel := func(change run.Change, reason events.Reason) write {
		return newWrite(chore.RunInfo, assume.Cancel, change, reason, why)
	}
	switch {
	case chore.Kind == intake.LeaveFetchToTekton:
		return newWrite(chore.RunInfo, assume.MoveToGate, concurrency.LeaveFetchToTekton(r), events.Held, why)
	case chore.Kind == intake.CancelAtGate:
		return cancel(concurrency.CancelAtGate(r, why), events.CancelledByHand)
	case chore.Kind == intake.CancelOverlooked:
		return cancel(concurrency.Cancel(r, run.CancelStatus(r.Kind), why), events.LeftGoing)
	case chore.Kind == intake.CancelUnwanted:
		return cancel(concurrency.CancelWaiting(r, why), events.LeftGoing)
	case chore.Kind == intake.CancelHeldTask:
		return cancel(concurrency.CancelWaiting(r, why), events.Superseded)
	case r.CancelRequested():
		return cancel(concurrency.FinishCancel(r), events.CancelledByHand)
	default:
		return cancel(concurrency.FinishCancel(r), events.CancelledByUsher)
	}
}

func runsOf(writes []write) sets.Set[types.UID] {
	runs := sets.New[types.UID]()
	for _, w := range writes {
		runs.Insert(w.Run.UID)
	}
	return runs
}
