package resolution

import (
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
)

// statusAnnotationsPath is where usher's notes are kept, since the API server drops metadata from a write to the status.
const statusAnnotationsPath = "/status/annotations"

// AnnotateStatus sets one of the request's status.annotations.
func (r *Request) AnnotateStatus(key, value string) (ops []patch.Op) {
	if r.StatusAnnotations == nil {
		ops = append(ops, patch.AddJSON(statusAnnotationsPath, patch.EmptyObject))
	}
	return append(ops, patch.Add(patch.Member(statusAnnotationsPath, key), value))
}

// StatusPatch applies a Fail, a Defer or a Deliver to a request that has not changed.
func (s Step) StatusPatch(now time.Time) []patch.Op {
	ops := []patch.Op{patch.IfUnchanged(s.Request.ResourceVersion)}
	condition := run.Condition{Type: "Succeeded", LastTransitionTime: now.UTC().Truncate(time.Second)}
	switch s.Verb {
	case Defer:
		condition.Status, condition.Message = "Unknown", "fetched; usher defers it while another request of its run is retried"
		ops = append(ops, s.Request.AnnotateStatus(v1alpha1.StatusAnnotationDeferredUntil, s.Until.UTC().Format(time.RFC3339))...)
	case Deliver:
		// The present time would pass for news of the origin.
		condition.Status, condition.LastTransitionTime = "True", s.Request.Created
		ops = append(ops, patch.Remove(patch.Member(statusAnnotationsPath, v1alpha1.StatusAnnotationDeferredUntil)))
	default:
		condition.Status, condition.Reason, condition.Message = "False", s.Reason, s.Message
		ops = append(ops, s.Request.AnnotateStatus(v1alpha1.StatusAnnotationRetriesEnded, string(s.Ending))...)
		ops = append(ops, s.Request.MarkObserved())
	}
	conditions, _ := json.Marshal([]run.Condition{condition}, apijson.Options) // Only a year beyond 9999 fails.
	return append(ops, patch.AddJSON("/status/conditions", conditions))
}

// MarkObserved goes with a condition that Tekton is to leave alone. A pause raises the request's generation, and Tekton
// replaces the condition of a generation that it has not observed, a failure with its timeout.
func (r *Request) MarkObserved() patch.Op {
	return patch.AddJSON("/status/observedGeneration", strconv.AppendInt(nil, r.Generation, 10))
}
