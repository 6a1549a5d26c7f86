// Package admission is the vocabulary that the webhook server shares with the
// mutators and validators.
package admission

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/tekton-usher/usher/internal/patch"
)

// Request is an admission request whose objects are decoded as T.
type Request[T any] struct {
	UID  string `json:"uid"`
	Kind struct {
		Group string `json:"group"`
		Kind  string `json:"kind"`
	} `json:"kind"`
	// SubResource is empty for the object itself.
	SubResource string                `json:"subResource"`
	Namespace   string                `json:"namespace"`
	Name        string                `json:"name"`
	Operation   admissionv1.Operation `json:"operation"`
	UserInfo    struct {
		Username string `json:"username"`
		Extra    struct {
			// PodName is set for a request with a pod's token.
			PodName []string `json:"authentication.kubernetes.io/pod-name"`
		} `json:"extra"`
	} `json:"userInfo"`
	DryRun bool `json:"dryRun"`
	// Object is never nil. A mutator keeps it in step with the operations that it returns.
	Object *T `json:"object"`
	// OldObject is not nil in an update.
	OldObject *T `json:"oldObject"`
	// Review is the whole AdmissionReview, for the rare step that needs more of the object than T has. It is valid only during the step.
	Review []byte `json:"-"`
}

// Result is one step's answer. The zero value admits the request as it is.
type Result struct {
	Patch    []patch.Op
	Warnings []string
	// Denial refuses the request, and ends the chain.
	Denial *Denial
}

// Denial says why a request is refused.
type Denial struct {
	// Code is an HTTP status. Tekton fails a run whose child is refused with 400 or 422.
	Code    int32
	Message string
	// RetryAfterSeconds, with the code 429, has kubectl and other Go clients wait and try again, ten times.
	RetryAfterSeconds int32
}

// Deny refuses a request.
func Deny(code int32, message string) Result {
	return Result{Denial: &Denial{Code: code, Message: message}}
}

// Chain runs the steps in order, and joins their answers. A denial or an error ends it.
func Chain[T any](ctx context.Context, req *Request[T], steps []Step[T]) (Result, error) {
	const usualOps = 6 // The stamps of a held run.
	all := Result{Patch: make([]patch.Op, 0, usualOps)}
	for _, step := range steps {
		result, err := step(ctx, req)
		if err != nil {
			return Result{}, err
		}
		all.Patch = append(all.Patch, result.Patch...)
		all.Warnings = append(all.Warnings, result.Warnings...)
		all.Denial = result.Denial
		if all.Denial != nil {
			break
		}
	}
	return all, nil
}

// Step is a mutator or a validator. An error means that it could not decide,
// which leaves the outcome to the webhook's failure policy.
type Step[T any] func(context.Context, *Request[T]) (Result, error)
