// Package mutators holds one file for each mutation: a request in, explicit JSON
// patch operations out. The decisions themselves are in the packages under
// internal. Every mutation is idempotent and has no side effect on the cluster,
// because the API server repeats calls.
package mutators

import (
	"context"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/run"
)

// CreateChain is all that is done to an arriving run, by the webhook and by "usher explain" alike.
// With affinity false, or a nil lookup, that concern's step is left out.
func CreateChain(affinity bool, lookup Lookup, tektonUser string, clk clock.PassiveClock) []admission.Step[run.Run] {
	chain := []admission.Step[run.Run]{PrepareForCreate(tektonUser), RefuseExcess}
	if affinity {
		chain = append(chain, Affinity)
	}
	if lookup != nil {
		chain = append(chain, Hold(lookup, clk))
	}
	return chain
}

// PrepareForCreate comes first in a chain. It changes only usher's view: a manifest
// saved from an old run has that run's status until admission is over, and may name any creator.
func PrepareForCreate(tektonUser string) admission.Step[run.Run] {
	return func(_ context.Context, req *admission.Request[run.Run]) (admission.Result, error) {
		if req.Operation == admissionv1.Create {
			req.Object.AsCreated(req.Namespace, creatorOf(req, tektonUser))
		} else {
			req.Object.CreatedBy = req.OldObject.CreatedBy
		}
		return admission.Result{}, nil
	}
}

func creatorOf(req *admission.Request[run.Run], tektonUser string) run.Creator {
	user := &req.UserInfo
	account, isAccount := strings.CutPrefix(user.Username, "system:serviceaccount:")
	switch {
	case user.Username == tektonUser && req.Object.IsChild():
		return run.ByParent(req.Object.Parent.UID)
	case isAccount && len(user.Extra.PodName) == 1:
		namespace, _, _ := strings.Cut(account, ":") // The pod is in its account's namespace, which may not be the run's.
		return run.ByPod(namespace, user.Extra.PodName[0])
	default:
		return run.ByUser
	}
}
