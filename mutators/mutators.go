// Package mutators holds one file for each mutation: a request in, explicit JSON
// patch operations out. The decisions themselves are in the packages under
// internal. Every mutation is idempotent and has no side effect on the cluster,
// because the API server repeats calls.
package mutators

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/run"
)

// PrepareForCreate comes first in a chain. It changes only usher's view: a
// manifest saved from an old run has that run's status until admission is over.
func PrepareForCreate(_ context.Context, req *admission.Request[run.Run]) (admission.Result, error) {
	if req.Operation == admissionv1.Create {
		req.Object.AsCreated(req.Namespace)
	}
	return admission.Result{}, nil
}
