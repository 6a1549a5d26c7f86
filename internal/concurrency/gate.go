package concurrency

import (
	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

// These are the writes for a run that waits at its gate, and not as Pending. Package run says what the gate is.

// HoldAtGate closes the gate of a run that the webhook has missed. Any stamps that came with it are another run's.
func HoldAtGate(r *run.Run, assignment Assignment, index *Index) run.Change {
	var change run.Change
	if !WasAdmitted(r) {
		change = clearStamps(r, index)
		change.DropAnnotation(v1alpha1.AnnotationCancelRequestedBy)
	}
	stampGroups(&change, assignment.Memberships)
	change.CloseGate(r)
	return change
}

// WasAdmitted reports whether the webhook has seen this very run.
func WasAdmitted(r *run.Run) bool {
	_, hasOwnStamp := r.ArrivalByStamp()
	return hasOwnStamp
}

// LeaveFetchToTekton starts a held PipelineRun behind its closed gate, when usher has failed to fetch its Pipeline.
// Mostly Tekton then fails the run in its own words. If it gets the Pipeline after all, the run waits for its slots at the gate.
func LeaveFetchToTekton(r *run.Run) run.Change {
	var change run.Change
	change.DropLabel(v1alpha1.LabelHeld)
	change.DropWaitingLine()
	change.CloseGate(r)
	change.SetStatus(run.StatusNone)
	return change
}

// CancelAtGate turns a user's graceful cancel into a plain one. The run would otherwise wait for ever to create its finally tasks.
func CancelAtGate(r *run.Run, why string) run.Change { return setCancelled(r, run.Cancelled, why) }

// OpenGateByHand opens the gate of a held run that someone starts with a plain update. ValidateUpdate decides whether they may.
func OpenGateByHand(old, updated *run.Run) run.Change {
	var change run.Change
	if old.Unreleased() && updated.SpecStatus == run.StatusNone && !old.ManagedElsewhere {
		change.OpenGate(updated)
	}
	return change
}
