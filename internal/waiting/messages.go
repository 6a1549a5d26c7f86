package waiting

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/calendar"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// WhyStarted is the Event of a run that usher starts.
func WhyStarted(view *intake.View, start scheduler.Verdict) string {
	info := view.Run(start.Ticket)
	var groups []string
	for _, membership := range info.Memberships {
		if !membership.Control.IsAudit() {
			groups = append(groups, nameOf(membership)+asNamed(view.NameAtStart(start, membership.Control)))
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

func asNamed(slot string) string {
	if slot == "" {
		return ""
	}
	return " as " + slot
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
	case scheduler.Deadlock:
		return "it is the youngest of some runs that wait for each other in a circle. Have them take their locks in one order"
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

// WhyInDeadlock is the Event of the other runs of a circle, once its youngest has been cancelled. It names no run of another namespace.
func WhyInDeadlock(other, cancelled *run.Run) string {
	youngest := fmt.Sprintf("%s %s", cancelled.Kind, cancelled.Name)
	if other.Namespace != cancelled.Namespace {
		youngest = "which is in another namespace"
	}
	return fmt.Sprintf("this run and others waited for each other in a circle. Usher has cancelled the youngest, %s", youngest)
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
	case chore.Kind == intake.CancelUnwanted:
		return fmt.Sprintf("still held when %s %s ended or was cancelled", chore.Cancelled.Kind, chore.Cancelled.Name)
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
	switch problem.Kind {
	case intake.NotHeld:
		return "usher's webhook did not see this run, so it has started without waiting for its turn under " + problem.Control.String()
	case intake.TimeoutNear:
		return fmt.Sprintf("task %s is held by usher, and its wait counts towards a timeout that ends at %s UTC. "+
			"For runs that may wait this long, set longer timeouts", TaskOf(problem.Child), problem.TimesOutAt.UTC().Format(time.DateTime))
	default:
		return problem.Mistake
	}
}

// TaskOf names the pipeline's task and not its run, so that a matrix costs one Event.
func TaskOf(child *run.Run) string {
	return cmp.Or(child.Labels[v1alpha1.LabelPipelineTask], child.Name)
}

// Until says when a control's pause ends.
func Until(pause calendar.Window) string {
	if pause.MayGoOn {
		return "until " + pause.Until.Format(minuteLayout) + " UTC at least"
	}
	return "until " + pause.Until.Format(minuteLayout) + " UTC"
}
