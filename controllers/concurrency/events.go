package concurrency

import (
	"fmt"

	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/waiting"
)

var problemReasons = map[intake.ProblemKind]events.Reason{
	intake.RuleFailed: events.RuleFailed, intake.InvalidRequest: events.InvalidRequest, intake.NotHeld: events.NotHeld,
	intake.TimeoutNear: events.TimeoutNear, intake.PeakInDoubt: events.PeakInDoubt,
}

// tellWrite reports a write that has been stored.
func (r *reconciler) tellWrite(w write) {
	event := events.Event{About: events.AboutRun(w.Run), Reason: w.reason, Message: w.message, Warning: w.reason == events.Deadlock}
	switch {
	case w.Kind == assume.Release:
		r.observeWait(w.info)
	case w.Kind == assume.Cancel && w.reason != events.CancelledByHand:
		event.Message = "cancelled by usher: " + w.message
		r.Metrics.Cancels.WithLabelValues(string(w.reason)).Inc()
		if w.control != nil {
			r.Metrics.Controls.CountCancel(queueOf(w.info, w.control).Control)
		}
	}
	r.Events.Record(event)
	for _, other := range w.circle {
		r.Events.Record(events.Event{
			About: events.AboutRun(other), Warning: true, Reason: w.reason, Message: waiting.WhyInDeadlock(other, w.Run),
		})
	}
}

func (r *reconciler) observeWait(started *intake.RunInfo) {
	waited := max(r.Clock.Since(started.Run.Arrived()), 0)
	r.Metrics.Wait.Observe(waited.Seconds())
	for _, membership := range started.Memberships {
		if !membership.Control.IsAudit() {
			r.Metrics.Controls.ObserveWait(queueOf(started, membership.Control), started.Run.Namespace, waited, r.Clock.Now())
		}
	}
}

// tellWaits says why runs wait, what is wrong with their requests, and what the controls in Audit mode would have done.
func (r *reconciler) tellWaits(queues *waiting.Queues, problems []intake.Problem) {
	for _, wait := range r.told.News(queues, r.caches.Find) {
		how := "held by usher: "
		if !wait.Run.SpecStatus.Pending() {
			how = "held by usher at its gate, before its first task: "
		}
		r.Events.Record(events.Event{About: events.AboutRun(wait.Run), Reason: events.Held, Message: how + wait.Explanation()})
		r.tellAncestors(wait)
	}
	for _, problem := range problems {
		r.Events.Record(events.Event{
			About: events.AboutRun(problem.Run), Warning: true, Reason: problemReasons[problem.Kind], Message: waiting.Problem(problem),
		})
	}
	for _, audit := range queues.Audits() {
		event := events.Event{About: events.AboutRun(audit.Run), Reason: events.WouldHold, Message: audit.Message}
		if audit.Cancels {
			event.Reason = events.WouldCancel
		}
		r.Events.Record(event)
	}
}

func (r *reconciler) tellAncestors(wait waiting.Wait) {
	for _, ancestor := range occupancy.Ancestors(wait.Run, r.caches.Find) {
		message := fmt.Sprintf("task %s is held by usher: %s", waiting.TaskOf(wait.Run), wait.Explanation())
		r.Events.Record(events.Event{About: events.AboutRun(ancestor), Reason: events.TaskHeld, Message: message})
	}
}

func (r *reconciler) tellPodDeletion(stray occupancy.StrayPod) {
	event := events.Event{About: events.AboutRun(stray.Task), Reason: events.LeftGoing, Message: waiting.WhyDeleted(stray)}
	if stray.Abandoned {
		event.Reason = events.PodRemoved
	}
	r.Events.Record(event)
}

func (r *reconciler) tellRefusal(about *run.Run, what string, err error) {
	r.Events.Record(events.Event{
		About: events.AboutRun(about), Warning: true, Reason: events.WriteRefused, Message: what + ": " + err.Error(),
	})
}
