// Package resolution decides which failed fetches of remote Pipelines, Tasks and
// StepActions are tried again, and when.
//
// A ResolutionRequest that is stored as failed fails its run before any
// controller can act. So the webhook keeps a passing failure from being stored,
// and the controller wakes the resolver for the next attempt.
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
	Labels          map[string]string
	Annotations     map[string]string
	// Owner is the run that asked, if one did.
	Owner run.Owner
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
			Labels          map[string]string    `json:"labels"`
			Annotations     map[string]string    `json:"annotations"`
			OwnerReferences []run.OwnerReference `json:"ownerReferences"`
		} `json:"metadata"`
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
		Labels:            m.Metadata.Labels,
		Annotations:       m.Metadata.Annotations,
		Owner:             run.ParentOf(m.Metadata.OwnerReferences),
		ConditionIndex:    m.Status.Conditions.Succeeded(),
		StatusAnnotations: m.Status.Annotations,
		Data:              m.Status.Data,
		Fetched:           m.Status.Data != "",
	}
	if r.ConditionIndex >= 0 {
		r.Condition = m.Status.Conditions[r.ConditionIndex]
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

// Record is the stored account of a request's failures. Later releases must go on reading it.
type Record struct {
	// Attempt is the last one that failed, at Last.
	Attempt int       `json:"attempt"`
	Last    time.Time `json:"last"`
	// First is the first failure, and Since the first of an unbroken series in the current Class.
	First time.Time `json:"first"`
	Since time.Time `json:"since"`
	Class Class     `json:"class"`
	// Reason and Cause are those of the last real failure. Tekton's timeout stands here only until there is one.
	Reason string `json:"reason"`
	Cause  string `json:"cause"`
}

// Record returns the request's record. A damaged one counts as none.
func (r *Request) Record() (Record, bool) {
	var record Record
	err := json.Unmarshal([]byte(r.StatusAnnotations[v1alpha1.StatusAnnotationRetry]), &record)
	hasNoClass := record.Class != Transient && record.Class != Ambiguous
	if err != nil || record.Attempt < 1 || record.First.IsZero() || hasNoClass {
		return Record{}, false
	}
	return record, true
}

// String is the record as it is stored.
func (r Record) String() string {
	// Only a year beyond 9999 fails, and an empty record reads back as none.
	encoded, _ := json.Marshal(r, run.JSONOptions)
	return string(encoded)
}
