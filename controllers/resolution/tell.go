package resolution

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
)

// tellWaiting speaks once for a request that has not been tried again, and may never be: another may probe its origin.
func (r *reconciler) tellWaiting(retry resolution.Retry) {
	deadline := r.Config.Retry.Deadline(retry)
	key := string(retry.UID) + deadline.String()
	if _, isTold := r.told.Get(key); isTold || retry.Attempt() > 1 {
		return
	}
	r.told.Set(key, struct{}{}, time.Hour)
	r.tell(retry, events.ResolutionWaiting,
		fmt.Sprintf("attempt 1 failed, and usher retries %s until %s: %s", retry.Origin, deadline.UTC().Format(time.RFC3339), retry.Cause()))
}

func (r *reconciler) tellRetried(request *resolution.Request) {
	resolver := "other"
	if resolution.IsBuiltIn(request.Resolver()) {
		resolver = request.Resolver()
	}
	r.Metrics.Retries.WithLabelValues(resolver).Inc()
	retry, _ := request.Retrying()
	r.tell(retry, events.ResolutionRetried, fmt.Sprintf("attempt %d, and usher gives up by %s, after: %s",
		request.Attempt()+1, r.Config.Retry.Deadline(retry).UTC().Format(time.RFC3339), retry.Cause()))
}

// tell also tells the PipelineRun of a task whose step is being fetched.
func (r *reconciler) tell(retry resolution.Retry, reason events.Reason, message string) {
	r.Events.Record(events.Event{About: subject(retry.Request), Warning: true, Reason: reason, Message: message})
	if owner := r.caches.Find(retry.Namespace, retry.Owner); owner != nil && owner.IsChild() {
		r.Events.Record(events.Event{
			About: events.AboutOwner(retry.Namespace, owner.Parent), Warning: true, Reason: reason,
			Message: fmt.Sprintf("%s %s: %s", owner.Kind, owner.Name, message),
		})
	}
}

// subject is the run that asked, since that is where its user looks.
func subject(request *resolution.Request) corev1.ObjectReference {
	if request.Owner.Kind == run.PipelineRun || request.Owner.Kind == run.TaskRun {
		return events.AboutOwner(request.Namespace, request.Owner)
	}
	return corev1.ObjectReference{
		APIVersion: "resolution.tekton.dev/v1beta1", Kind: "ResolutionRequest",
		Namespace: request.Namespace, Name: request.Name, UID: request.UID,
	}
}
