package history

import (
	"slices"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

// rounding covers timestamps that are cut to the second, and a watch event's way to the recorder.
const rounding = 2 * time.Second

func cancelledBy(r *run.Run) string { return r.Annotations[v1alpha1.AnnotationCancelledBy] }

func (c *checker) checkCancel(old, r *run.Run) {
	parent := c.ever[r.Parent.UID]
	switch {
	case old.UserPending():
		c.report(UsersDecide, "usher cancelled %s, which its creator had made Pending", r.Key())
	case parent != nil && (parent.SpecStatus.Cancels() || parent.Finished() && c.isHeld(old)):
	case c.isHeld(old) && r.SpecStatus.Graceful():
		c.report(RightCancel, "%s was held, and was cancelled with %s", r.Key(), r.SpecStatus)
	case !c.isHeld(old) && !old.HasStarted():
		c.report(RightCancel, "%s was cancelled between its release and its start", r.Key())
	case !c.anyControlCancels(old) && !c.mayBeInDeadlock(old):
		c.report(RightCancel, "no control gives a reason to cancel %s, whose stamp says %q", r.Key(), cancelledBy(r))
	}
}

func (c *checker) anyControlCancels(r *run.Run) bool {
	for _, all := range c.controls {
		if slices.ContainsFunc(c.recent(all), func(e edition) bool { return c.cancels(e, r) }) {
			return true
		}
	}
	return false
}

func (c *checker) cancels(e edition, r *run.Run) bool {
	if e.groupOf(r) == "" || e.paused() || e.pausesAt(c.event.At) {
		return false
	}
	newer, latest := c.newerThan(e, r)
	if e.Spec.Strategy != v1alpha1.StrategyQueue {
		// A control cancels no started run by itself.
		return newer >= e.limit() && (c.isHeld(r) || latest.After(e.from.Add(-rounding)))
	}
	queue := e.queue()
	isOneTooMany := queue.MaxLength != nil && newer >= int(*queue.MaxLength)
	hasTimedOut := queue.Timeout != nil && !c.event.At.Before(r.Arrived().Add(queue.Timeout.Duration))
	mustGo := isOneTooMany || hasTimedOut || !e.holds(r)
	return c.isHeld(r) && !r.Released() && mustGo
}

// newerThan counts the runs that came to the run's group after it, and says when the last did.
func (c *checker) newerThan(e edition, r *run.Run) (n int, latest time.Time) {
	for uid, arrival := range c.arrived {
		other := c.ever[uid]
		// A create can wait in admission, so a later stamp counts as well as a later revision.
		hasLaterStamp := stamped(r) && other.Arrived().After(r.Arrived())
		isNewer := arrival.Revision > c.arrived[r.UID].Revision || hasLaterStamp
		if uid != r.UID && e.groupOf(other) == e.groupOf(r) && isNewer {
			if n++; arrival.At.After(latest) {
				latest = arrival.At
			}
		}
	}
	return n, latest
}

func stamped(r *run.Run) bool { return r.Annotations[v1alpha1.AnnotationArrived] != "" }

// wasNeverReleased is true of a run that usher has held, and has not let start.
func wasNeverReleased(r *run.Run) bool {
	return r.Kind == run.PipelineRun && !r.IsChild() && r.Labels[v1alpha1.LabelHeld] != "" && !r.Released()
}

func readsAsSuccess(r *run.Run) bool {
	return r.SpecStatus == run.Cancelled && r.CancelMark == nil && r.Outcome != run.Failed
}

// checkMark allows for the webhook, without which a user's cancel and Tekton's stale write are stored as they are.
func (c *checker) checkMark(old, r *run.Run) {
	byUsher := cancelledBy(r) != "" && old.SpecStatus != r.SpecStatus
	if wasNeverReleased(r) && readsAsSuccess(r) && !readsAsSuccess(old) && (byUsher || c.webhookAnswered(c.event.At)) {
		c.report(NoFalseSuccess, "%s is Cancelled, with the reason %q", r.Key(), r.Reason)
	}
}

func (c *checker) checkNewChild(child *run.Run) {
	parent := c.ever[child.Parent.UID]
	if parent == nil {
		return
	}
	if c.checkGate(parent, child); !parent.SpecStatus.Cancels() {
		return
	}
	// In an ordinary namespace the webhook may have missed the create.
	arrival := c.arrived[parent.UID]
	createdCancelled := arrival.Run != nil && arrival.Run.SpecStatus.Cancels() &&
		c.isGoverned(parent) && slices.Contains(c.Strict, parent.Namespace)
	cancelledWhileHeld := wasNeverReleased(parent) && parent.CancelMark != nil
	if createdCancelled || cancelledWhileHeld {
		c.report(NothingSlipsBy, "%s has the task %s", parent.Key(), child.Name)
	}
}

func (c *checker) isGoverned(r *run.Run) bool {
	for _, all := range c.controls {
		if !slices.ContainsFunc(c.recent(all), func(e edition) bool { return e.groupOf(r) == "" }) {
			return true
		}
	}
	return false
}

// checkLeftGoing looks at a run that has just ended.
func (c *checker) checkLeftGoing(child *run.Run) {
	parent := c.ever[child.Parent.UID]
	if parent != nil && cancelledBy(parent) != "" && parent.Finished() && !child.SpecStatus.Cancels() &&
		child.Completed.Sub(parent.Completed) > c.Lag {
		c.report(NothingLeftGoing, "%s went on for %s", child.Key(), child.Completed.Sub(parent.Completed))
	}
}
