package run

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
)

// True is the value of the hold and release labels.
const True = "true"

// MaxWaitingLine is the longest that the waiting annotation gets, in bytes.
const MaxWaitingLine = 2048

// Held reports whether the run waits for usher: as Pending, or at its closed gate.
func (r *Run) Held() bool {
	isPending := r.SpecStatus.Pending() && r.Labels[v1alpha1.LabelHeld] == True
	// While the webhook is down, Tekton can write a closed gate back over its opening. A start past the limits still stands.
	isGated := r.SpecStatus == StatusNone && r.GateIsClosed() && !r.HasTasks && !r.ReleasedByHand()
	return (isPending || isGated) && !r.Finished() && !r.Cancelling()
}

// UserPending reports whether the run waits for its creator to start it.
func (r *Run) UserPending() bool {
	return r.SpecStatus.Pending() && r.Labels[v1alpha1.LabelHeld] != True
}

// Released reports whether usher has let the run start.
func (r *Run) Released() bool { return r.Labels[v1alpha1.LabelReleased] == True }

// ReleasedByHand reports whether someone has had the run start past a limit.
func (r *Run) ReleasedByHand() bool {
	return r.Released() && r.Annotations[v1alpha1.AnnotationReleasedBy] != ""
}

// Unreleased reports whether the run is held, or was cancelled while held and
// would start if that cancel were withdrawn.
func (r *Run) Unreleased() bool {
	cancelledWhileHeld := r.SpecStatus.Cancels() && !r.Released() && !r.HasStarted()
	isKeptBack := r.SpecStatus.Pending() || cancelledWhileHeld
	return r.Labels[v1alpha1.LabelHeld] == True && !r.Finished() && isKeptBack
}

// arrivalSlack bounds how far an honest stamp lies from the API server's
// times: the admission chain's timeouts, and some skew between clocks.
const arrivalSlack = 2 * time.Minute

// Arrived is the run's place in time. A stamp that cannot be this run's, as on
// a copy made while the webhook was down, gives way to the creation time.
func (r *Run) Arrived() time.Time {
	if at, ok := r.ArrivalByStamp(); ok {
		return at
	}
	return r.Created
}

// ArrivalByStamp is Arrived if the run has a stamp of its own. Without one, only the second is known.
func (r *Run) ArrivalByStamp() (time.Time, bool) {
	stamp, ok := r.Annotations[v1alpha1.AnnotationArrived]
	if !ok {
		return time.Time{}, false
	}
	at, err := time.Parse(time.RFC3339Nano, stamp)
	isAfterStart := r.HasStarted() && at.After(r.Started.Add(arrivalSlack))
	// The webhook also replaces a stamp that a copy brings. That one is from the second of the copy's creation, or just before.
	isCopied := r.BroughtArrival && at.Before(r.Created)
	// A child pipeline that the webhook has missed has its parent's stamp, which may be from the same second.
	isInherited := r.BroughtArrival && r.Kind == PipelineRun && r.Parent.Kind == PipelineRun && !r.IsTektonsChild()
	if err != nil || at.Before(r.Created.Add(-arrivalSlack)) || isAfterStart || isCopied || isInherited {
		return time.Time{}, false
	}
	return at, true
}

// ArrivalStamp is the value of the arrival annotation. Its fixed width makes it sort as text.
func ArrivalStamp(now time.Time) string {
	return now.UTC().Format("2006-01-02T15:04:05.000000Z")
}

// CompareCreation orders runs that arrived at the same instant.
func CompareCreation(a, b *Run) int {
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.UID, b.UID))
}

var waitingAnnotations = []string{v1alpha1.AnnotationWaiting, v1alpha1.AnnotationWaitingDetails}

// IsWaitingAnnotation reports whether key holds a held run's waiting line.
func IsWaitingAnnotation(key string) bool { return slices.Contains(waitingAnnotations, key) }

// IsGroupLabel reports whether key holds a run's group under some control.
func IsGroupLabel(key string) bool {
	return strings.HasPrefix(key, v1alpha1.LabelGroupPrefix) || strings.HasPrefix(key, v1alpha1.LabelClusterGroupPrefix)
}

// IsStampLabel reports whether only usher may change the label.
func IsStampLabel(key string) bool {
	return key == v1alpha1.LabelHeld || key == v1alpha1.LabelReleased || IsGroupLabel(key)
}

// IsStampAnnotation reports whether only usher may change the annotation.
func IsStampAnnotation(key string) bool {
	switch key {
	case v1alpha1.AnnotationArrived, v1alpha1.AnnotationCancelledBy, v1alpha1.AnnotationReleasedBy,
		v1alpha1.AnnotationReleasedPast, v1alpha1.AnnotationQueueRecord, v1alpha1.AnnotationHeldAtCreation,
		v1alpha1.AnnotationGate, v1alpha1.AnnotationAffinityPlan, v1alpha1.AnnotationCreatedBy, v1alpha1.AnnotationPutFirst,
		v1alpha1.AnnotationWaited:
		return true
	}
	return IsSlotAnnotation(key)
}

// IsSlotAnnotation reports whether key holds the name of a run's slot under some control.
func IsSlotAnnotation(key string) bool {
	return strings.HasPrefix(key, v1alpha1.AnnotationSlotPrefix) || strings.HasPrefix(key, v1alpha1.AnnotationClusterSlotPrefix)
}
