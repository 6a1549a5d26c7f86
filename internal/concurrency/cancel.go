package concurrency

import (
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

const (
	labelManagedBy  = "app.kubernetes.io/managed-by"
	pipelinesAsCode = "pipelinesascode.tekton.dev"
)

// CancelWaiting cancels a held run in usher's name. A graceful status would create its claims and run its finally tasks.
func CancelWaiting(r *run.Run, why string) run.Change {
	return Cancel(r, run.CancelStatus(r.Kind), why)
}

// CancelByUser cancels a held run, and leaves usher's stamps alone, so that it takes no bypass verb.
func CancelByUser(r *run.Run, who string) run.Change {
	change := setCancelled(r, run.CancelStatus(r.Kind), CancelledWhileWaitingBy(who))
	change.DropAnnotation(v1alpha1.AnnotationCancelRequestedBy)
	return change
}

// FinishCancel is the rest of the cancel of a run that is Cancelling.
func FinishCancel(r *run.Run) run.Change {
	if r.CancelRequested() {
		return CancelByUser(r, r.Annotations[v1alpha1.AnnotationCancelRequestedBy])
	}
	return Cancel(r, run.Cancelled, r.CancelMark.Message)
}

// GentlestCancel is how a started run is cancelled, whichever of its controls supersedes it.
func (p Assignment) GentlestCancel() run.Status {
	has := func(strategy v1alpha1.Strategy) bool {
		return slices.ContainsFunc(p.Memberships, func(m Membership) bool { return !m.Control.IsAudit() && m.Control.Strategy == strategy })
	}
	switch {
	case has(v1alpha1.StrategyGracefullyStop):
		return run.StoppedRunFinally
	case has(v1alpha1.StrategyGracefullyCancel):
		return run.CancelledRunFinally
	default:
		return run.Cancelled
	}
}

// CancelledWhileWaitingBy describes a user's cancel.
func CancelledWhileWaitingBy(who string) string { return "cancelled while waiting by " + who }

// RequestCancel asks the controller to cancel a PipelineRun that has not started. From then on no release of it succeeds.
func RequestCancel(who string) run.Change {
	var change run.Change
	change.SetAnnotation(v1alpha1.AnnotationCancelRequestedBy, who)
	change.DropWaitingLine()
	return change
}

// HardenCancel keeps a user's cancel of a run that has not started from running its finally tasks,
// and from being stored as Cancelled before the run has its mark.
func HardenCancel(old, updated *run.Run, who string) run.Change {
	var change run.Change
	if old.Kind != run.PipelineRun || !updated.SpecStatus.Cancels() || updated.SpecStatus == old.SpecStatus {
		return change
	}
	waitsForCreator := old.UserPending() && HasGroupLabel(old.Labels)
	isWaiting := old.Unreleased() || waitsForCreator
	// A released run has its slot, so its finally tasks may run. But Tekton has yet to replace its "is pending".
	isReleased := old.Released() && old.SpecStatus == run.StatusNone && !old.HasStarted() &&
		!old.IsChild() && updated.SpecStatus == run.Cancelled
	switch {
	case old.Finished(), !isWaiting && !isReleased:
	case old.CancelMark != nil:
		change.SetStatus(run.Cancelled)
	case !old.SpecStatus.Cancels():
		change = RequestCancel(who)
		change.SetStatus(old.SpecStatus)
	case updated.SpecStatus.Graceful():
		// It was cancelled while the webhook was down.
		change.SetStatus(old.SpecStatus)
	}
	return change
}

// KeepCancel keeps an update from taking back the cancel of a run that usher has started.
// Pipelines-as-Code reports the start of a run that was Pending with a patch that also clears spec.status, whatever that is by then.
func KeepCancel(old, updated *run.Run) run.Change {
	var change run.Change
	if old.SpecStatus.Cancels() && updated.SpecStatus == run.StatusNone && (old.Released() || old.GateIsClosed()) {
		change.SetStatus(old.SpecStatus)
	}
	return change
}

// SignCancelRequest has a new or changed request to cancel name the user who wrote it, since usher repeats that name as a fact.
func SignCancelRequest(old, updated *run.Run, who string) run.Change {
	var change run.Change
	named, isRequested := updated.Annotations[v1alpha1.AnnotationCancelRequestedBy]
	before, wasRequested := old.Annotations[v1alpha1.AnnotationCancelRequestedBy]
	if updated.Kind == run.PipelineRun && isRequested && (!wasRequested || named != before) {
		change.SetAnnotation(v1alpha1.AnnotationCancelRequestedBy, who)
	}
	return change
}

// HasGroupLabel reports whether usher has stamped a group on the run that these labels are of, or come from.
func HasGroupLabel(labels map[string]string) bool {
	for key := range labels {
		if run.IsGroupLabel(key) {
			return true
		}
	}
	return false
}

// Cancel ends a run with the given status, and records why in usher's name.
func Cancel(r *run.Run, status run.Status, why string) run.Change {
	change := setCancelled(r, status, why)
	change.SetAnnotation(v1alpha1.AnnotationCancelledBy, why)
	return change
}

func setCancelled(r *run.Run, status run.Status, why string) run.Change {
	var change run.Change
	change.SetStatus(status)
	change.DropWaitingLine()
	// Tekton writes a started run's status often, so that is only touched where something is known to misread it.
	isReported := r.Labels[labelManagedBy] == pipelinesAsCode
	mayBeMisread := !r.HasStarted() || isReported
	if status == run.Cancelled && !r.IsChild() && mayBeMisread {
		change.MarkFirst(why)
	}
	return change
}
