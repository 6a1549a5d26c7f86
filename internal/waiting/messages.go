package waiting

import (
	"fmt"
	"strings"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// WhyStarted is the Event of a run that usher starts.
func WhyStarted(view *intake.View, start scheduler.Verdict) string {
	info := view.Run(start.Ticket)
	var groups []string
	for _, membership := range info.Memberships {
		if !membership.Control.IsAudit() {
			groups = append(groups, nameOf(membership))
		}
	}
	why := "took a slot in " + strings.Join(groups, " and ")
	switch {
	case len(groups) == 0:
		why = "no concurrency control holds this run any more"
	case start.Reason == scheduler.HandoverTimedOut:
		why += ", since the older run has not stopped within the handoverTimeout"
	}
	if !info.Run.SpecStatus.Pending() {
		return "held at its gate, and let through by usher: " + why
	}
	return "held on arrival, and started by usher: " + why
}

// WhyCancelled names the control that cancels a run, and its reason.
func WhyCancelled(view *intake.View, cancel scheduler.Verdict) string {
	control := view.Run(cancel.Ticket).MembershipOf(cancel.Group).Control
	return control.String() + ": " + causeOfCancel(view, control, cancel)
}

func causeOfCancel(view *intake.View, control *concurrency.Control, cancel scheduler.Verdict) string {
	info := view.Run(cancel.Ticket)
	switch cancel.Reason {
	case scheduler.Superseded:
		return fmt.Sprintf("superseded by %s %s", control.Kind, view.Run(cancel.Other).Run.Name)
	case scheduler.QueueTimeout:
		return fmt.Sprintf("waited for the queue's timeout of %s", control.Timeout)
	case scheduler.ExceedsCapacity:
		return info.DemandUnder(control).Excess()
	}
	why := fmt.Sprintf("the queue's maxLength is %d", control.MaxLength)
	if cancel.Other == nil {
		return why
	}
	kept := view.Run(cancel.Other)
	if kept.DemandUnder(control).Priority > info.DemandUnder(control).Priority {
		return fmt.Sprintf("%s, and %s %s has a higher priority", why, control.Kind, kept.Run.Name)
	}
	return fmt.Sprintf("%s, and %s %s is newer", why, control.Kind, kept.Run.Name)
}

// WhyChore says why usher writes to a run by itself.
func WhyChore(chore intake.Chore) string {
	switch r := chore.Run; {
	case chore.Kind == intake.CancelAtGate:
		return "cancelled by its user while it waited at its gate, so its finally tasks do not run"
	case chore.Kind == intake.CancelOverlooked:
		return fmt.Sprintf("left going when usher cancelled %s %s", chore.Cancelled.Kind, chore.Cancelled.Name)
	case chore.Kind == intake.CancelHeldTask:
		return fmt.Sprintf("still held when usher stopped %s %s", chore.Cancelled.Kind, chore.Cancelled.Name)
	case chore.Kind == intake.LeaveFetchToTekton:
		return "usher could not fetch its Pipeline, so Tekton tries. The run creates no task until it has a slot"
	case r.CancelRequested():
		return concurrency.CancelledWhileWaitingBy(r.Annotations[v1alpha1.AnnotationCancelRequestedBy])
	default:
		return r.CancelMark.Message
	}
}

// WhyDeleted is the Event of a task whose pod usher deletes.
func WhyDeleted(stray occupancy.StrayPod) string {
	if stray.Abandoned {
		return "deleted pod " + stray.Pod.Name + ", which could have run a step of this finished task beside the next run"
	}
	return "deleted pod " + stray.Pod.Name + ", which Tekton's cancel overlooked"
}

// Problem says what is wrong.
func Problem(problem intake.Problem) string {
	if problem.Kind == intake.NotHeld {
		return "usher's webhook did not see this run, so it has started without waiting for its turn under " + problem.Control.String()
	}
	return problem.Mistake
}
