package scheduler

import (
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// markerGrace is how long whoever has marked a run as cancelled is given to set its spec.status.
const markerGrace = 5 * time.Second

// FinishCancel is the rest of the cancel of a run that is Cancelling.
func FinishCancel(r *run.Run) Action {
	if r.CancelRequested() {
		who := r.Annotations[v1alpha1.AnnotationCancelRequestedBy]
		return Action{
			Run: r, Change: concurrency.CancelByUser(r, who), Reason: ReasonCancelledByHand, Message: concurrency.CancelledWhileWaitingBy(who),
		}
	}
	why := r.CancelMark.Message
	return Action{Run: r, Change: concurrency.Cancel(r, run.Cancelled, why), Reason: ReasonCancelResumed, Message: why}
}

// finishCancels carries out the cancels that users have requested, and those whose writer stopped after the mark.
func (c *cycle) finishCancels() {
	for _, info := range c.cancelling {
		r := info.Run
		if r.CancelMark != nil {
			if due := r.CancelMark.LastTransitionTime.Add(markerGrace); due.After(c.Now) {
				c.wakeAt(due)
				continue
			}
		}
		if !c.Backoff.Has(r.UID) {
			c.cancels = append(c.cancels, FinishCancel(r))
		}
	}
}
