// Package mutators holds one file for each mutation: a request in, explicit JSON
// patch operations out. The decisions themselves are in the packages under
// internal. Every mutation is idempotent and has no side effect on the cluster,
// because the API server repeats calls.
package mutators

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/run"
)

// CreateChain is all that is done to an arriving run, by the webhook and by "usher explain" alike.
// With affinity false, or a nil lookup, that concern's step is left out.
func CreateChain(affinity bool, lookup Lookup, clk clock.PassiveClock) []admission.Step[run.Run] {
	chain := []admission.Step[run.Run]{PrepareForCreate, RefuseExcess}
	if affinity {
		chain = append(chain, Affinity)
	}
	if lookup != nil {
		chain = append(chain, Hold(lookup, clk))
	}
	return chain
}

// PrepareForCreate comes first in a chain. It changes only usher's view: a
// manifest saved from an old run has that run's status until admission is over.
func PrepareForCreate(_ context.Context, req *admission.Request[run.Run]) (admission.Result, error) {
	if req.Operation == admissionv1.Create {
		req.Object.AsCreated(req.Namespace)
	}
	return admission.Result{}, nil
}
