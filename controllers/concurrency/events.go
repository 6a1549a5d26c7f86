package concurrency

import (
	"cmp"
	"fmt"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

var eventReasons = map[scheduler.Reason]events.Reason{
	scheduler.ReasonSlotFree:        events.Released,
	scheduler.ReasonUngoverned:      events.Released,
	scheduler.ReasonFetchFailed:     events.Held,
	scheduler.ReasonSuperseded:      events.Superseded,
	scheduler.ReasonQueueFull:       events.QueueFull,
	scheduler.ReasonQueueTimeout:    events.QueueTimeout,
	scheduler.ReasonExceedsCapacity: events.ExceedsCapacity,
	scheduler.ReasonLeftGoing:       events.LeftGoing,
	scheduler.ReasonCancelledByHand: events.CancelledByHand,
	scheduler.ReasonCancelResumed:   events.CancelledByUsher,
}

var problemReasons = map[scheduler.ProblemKind]events.Reason{
	scheduler.RuleFailed: events.RuleFailed, scheduler.InvalidRequest: events.InvalidRequest, scheduler.NotHeld: events.NotHeld,
}

// tellAction reports a write that has been stored.
func (r *reconciler) tellAction(action scheduler.Action) {
	event := events.Event{About: events.AboutRun(action.Run), Reason: eventReasons[action.Reason]}
	switch {
	case action.Starts() && !action.Run.SpecStatus.Pending():
		event.Message = "held at its gate, and let through by usher: " + action.Message
		r.observeWait(action)
	case action.Starts():
		event.Message = "held on arrival, and started by usher: " + action.Message
		r.observeWait(action)
	case action.Reason == scheduler.ReasonCancelledByHand, action.Reason == scheduler.ReasonFetchFailed:
		event.Message = action.Message
	default:
		event.Message = "cancelled by usher: " + action.Message
		r.Metrics.Cancels.WithLabelValues(string(action.Reason)).Inc()
	}
	r.Events.Record(event)
}

func (r *reconciler) observeWait(start scheduler.Action) {
	waited := max(r.Clock.Since(start.Run.Arrived()), 0)
	r.Metrics.Wait.Observe(waited.Seconds())
	for _, membership := range start.Released.Memberships {
		if membership.Control.Acts() {
			r.Metrics.Controls.ObserveWait(queueOf(start.Released, membership.Control), start.Run.Namespace, waited, r.Clock.Now())
		}
	}
}

// tellWaits says why runs wait, what is wrong with their requests, and what the controls in Audit mode would have done.
func (r *reconciler) tellWaits(decision scheduler.Decision) {
	for _, wait := range r.cache.Unexplained(decision.Waits) {
		how := "held by usher: "
		if !wait.Run.SpecStatus.Pending() {
			how = "held by usher at its gate, before its first task: "
		}
		r.Events.Record(events.Event{About: events.AboutRun(wait.Run), Reason: events.Held, Message: how + wait.Explanation()})
		r.tellAncestors(wait)
	}
	for _, problem := range decision.Problems {
		r.Events.Record(events.Event{
			About: events.AboutRun(problem.Run), Warning: true, Reason: problemReasons[problem.Kind], Message: problem.Message,
		})
	}
	for _, audit := range decision.Audits {
		event := events.Event{About: events.AboutRun(audit.Run), Reason: events.WouldHold, Message: audit.Message}
		if audit.Cancels {
			event.Reason = events.WouldCancel
		}
		r.Events.Record(event)
	}
}

// tellAncestors names the pipeline's task and not the TaskRun, so that a matrix costs one Event.
func (r *reconciler) tellAncestors(wait scheduler.Wait) {
	task := cmp.Or(wait.Run.Labels[v1alpha1.LabelPipelineTask], wait.Run.Name)
	for _, ancestor := range scheduler.Ancestors(wait.Run, r.caches.Find) {
		message := fmt.Sprintf("task %s is held by usher: %s", task, wait.Explanation())
		r.Events.Record(events.Event{About: events.AboutRun(ancestor), Reason: events.TaskHeld, Message: message})
	}
}

func (r *reconciler) tellPodDeletion(stray scheduler.StrayPod) {
	reason, why := events.LeftGoing, "which Tekton's cancel overlooked"
	if stray.Abandoned {
		reason, why = events.PodRemoved, "which could have run a step of this finished task beside the next run"
	}
	r.Events.Record(events.Event{About: events.AboutRun(stray.Task), Reason: reason, Message: "deleted pod " + stray.Pod.Name + ", " + why})
}

func (r *reconciler) tellRefusal(about *run.Run, what string, err error) {
	r.Events.Record(events.Event{
		About: events.AboutRun(about), Warning: true, Reason: events.WriteRefused, Message: what + ": " + err.Error(),
	})
}
