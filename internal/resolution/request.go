// Package resolution decides which failed fetches of remote Pipelines, Tasks and
// StepActions are tried again, and when.
//
// A ResolutionRequest that is stored as failed fails its run before any
// controller can act. So the webhook keeps a passing failure from being stored,
// which is Judge, and the controller wakes the resolver for the next attempt, which is Plan.
package resolution

import (
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

// Request is usher's view of a ResolutionRequest.
type Request struct {
	Namespace, Name string
	UID             types.UID
	ResourceVersion string
	Generation      int64
	Labels          map[string]string
	Annotations     map[string]string
	Created         time.Time
	// Owner is the run that asked, if one did.
	Owner run.Owner
	// Origin, Reference and ParamNames are as Tekton wrote them, also while the request is Paused. A finished one keeps no names.
	Origin     Origin
	Reference  Reference
	ParamNames []string
	Paused     bool
	// Condition is the Succeeded condition, and ConditionIndex its place, or -1.
	Condition         run.Condition
	ConditionIndex    int
	StatusAnnotations map[string]string
	// Data is what was fetched, in base64. Caches drop it, and keep Fetched.
	Data    string
	Fetched bool
}

// UnmarshalJSONFrom reads a ResolutionRequest.
func (r *Request) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var m struct {
		Metadata struct {
			Namespace       string               `json:"namespace"`
			Name            string               `json:"name"`
			UID             types.UID            `json:"uid"`
			ResourceVersion string               `json:"resourceVersion"`
			Generation      int64                `json:"generation"`
			Labels          map[string]string    `json:"labels"`
			Annotations     map[string]string    `json:"annotations"`
			Created         time.Time            `json:"creationTimestamp"`
			OwnerReferences []run.OwnerReference `json:"ownerReferences"`
		} `json:"metadata"`
		Spec   spec `json:"spec"`
		Status struct {
			Annotations map[string]string `json:"annotations"`
			Conditions  run.Conditions    `json:"conditions"`
			Data        string            `json:"data"`
		} `json:"status"`
	}
	if err := json.UnmarshalDecode(dec, &m); err != nil {
		return err
	}
	*r = Request{
		Namespace:         m.Metadata.Namespace,
		Name:              m.Metadata.Name,
		UID:               m.Metadata.UID,
		ResourceVersion:   m.Metadata.ResourceVersion,
		Generation:        m.Metadata.Generation,
		Labels:            m.Metadata.Labels,
		Annotations:       m.Metadata.Annotations,
		Created:           m.Metadata.Created,
		Owner:             run.ParentOf(m.Metadata.OwnerReferences),
		ConditionIndex:    m.Status.Conditions.Succeeded(),
		StatusAnnotations: m.Status.Annotations,
		Data:              m.Status.Data,
		Fetched:           m.Status.Data != "",
	}
	if r.ConditionIndex >= 0 {
		r.Condition = m.Status.Conditions[r.ConditionIndex]
	}
	m.Spec, r.Paused = m.Spec.unpaused()
	r.Origin, r.Reference = m.Spec.origin(r.Resolver()), m.Spec.reference(r.Resolver())
	if r.Paused || r.Outcome() == run.Unfinished {
		for _, p := range m.Spec.Params {
			r.ParamNames = append(r.ParamNames, p.Name)
		}
	}
	return nil
}

// Resolver is the type of resolver that the request is for.
func (r *Request) Resolver() string { return r.Labels[v1alpha1.LabelResolverType] }

// IsDuplicate reports whether usher has absorbed the request as a second create.
func (r *Request) IsDuplicate() bool { return r.Resolver() == v1alpha1.ResolverTypeDuplicate }

// Outcome is Unfinished until Tekton has stored a success or a failure.
func (r *Request) Outcome() run.Outcome { return r.Condition.Outcome() }

// Attempt is the number of the current attempt, from 1.
func (r *Request) Attempt() int {
	attempt, err := strconv.ParseInt(r.Annotations[v1alpha1.AnnotationAttempt], 10, 32)
	if err != nil {
		return 1
	}
	return max(int(attempt), 1)
}

// AttemptTime is when the current attempt began, or zero if that is not known.
func (r *Request) AttemptTime() time.Time {
	if r.Attempt() == 1 {
		return r.Created
	}
	return timeOrZero(r.Annotations[v1alpha1.AnnotationAttemptTime])
}

// Precedent is the one that the controller has stored.
func (r *Request) Precedent() Precedent { return Precedent(r.Annotations[v1alpha1.AnnotationKnown]) }

// DeferredUntil is zero unless the controller has deferred the request.
func (r *Request) DeferredUntil() time.Time {
	return timeOrZero(r.StatusAnnotations[v1alpha1.StatusAnnotationDeferredUntil])
}

func (r *Request) isFromCache() bool {
	return r.StatusAnnotations["resolution.tekton.dev/cache-operation"] == "retrieve"
}

// NeedsALook reports whether the controller may have something to do for the request.
func (r *Request) NeedsALook() bool {
	_, retrying := r.Retrying()
	return retrying || r.Paused && r.Fetched || r.isDeferred() || r.IsDuplicate()
}

func timeOrZero(text string) time.Time {
	parsed, _ := time.Parse(time.RFC3339, text)
	return parsed
}
