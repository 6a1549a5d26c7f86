package concurrency

import (
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

// A run has one spec.status, which usher, its creator and other queues all set to Pending.
// The hold label alone does not say whose Pending it is: a run that was cancelled while
// held keeps the label, and so does every copy of that run.

// labelKueueQueue is on every run that tekton-kueue's webhook has made Pending.
const labelKueueQueue = "kueue.x-k8s.io/queue-name"

// hasOwnHold reports whether an arriving run's Pending is usher's: set by an
// earlier pass of this admission, or on the held run of which this is a copy.
func hasOwnHold(r *run.Run) bool {
	if _, stamped := r.Annotations[v1alpha1.AnnotationArrived]; !r.Held() || !stamped {
		return false
	}
	// The label may be left over where Kueue no longer runs. Then usher's first pass found no Pending, and said so.
	return !isCreatedForKueue(r) || r.Annotations[v1alpha1.AnnotationHeldAtCreation] == run.True
}

func isCreatedForKueue(r *run.Run) bool {
	_, labelled := r.Labels[labelKueueQueue]
	return labelled && r.UID == ""
}

// DropCopiedHold takes the hold label off a run that someone else keeps Pending, if it
// came with the update, as when a copy is applied again. Usher's own hold comes with a new arrival.
func DropCopiedHold(old, updated *run.Run) run.Change {
	var change run.Change
	arrived, err := time.Parse(time.RFC3339Nano, updated.Annotations[v1alpha1.AnnotationArrived])
	arrivedAnew := err == nil && arrived.After(old.Arrived())
	if old.UserPending() && updated.Held() && !arrivedAnew {
		change.DropLabel(v1alpha1.LabelHeld)
	}
	return change
}

// NextArrival is when a run arrives that its creator starts now.
// DropCopiedHold relies on its being later than the last, whatever this replica's clock says.
func NextArrival(old *run.Run, now time.Time) time.Time {
	if earliest := old.Arrived().Add(time.Microsecond); now.Before(earliest) {
		return earliest
	}
	return now
}
