package mutators

import (
	"context"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
)

// Lookup finds the controls and the facts that bear on a run.
type Lookup func(context.Context, *run.Run) (*concurrency.Index, concurrency.Facts, error)

// Hold stamps a run that is created, or that its creator starts after making it Pending. It holds the run if a control governs it.
func Hold(lookup Lookup, clk clock.PassiveClock) admission.Step[run.Run] {
	return func(ctx context.Context, req *admission.Request[run.Run]) (admission.Result, error) {
		r, now := req.Object, clk.Now()
		isOtherUpdate := req.Operation == admissionv1.Update && !concurrency.StartsUserPending(req.OldObject, r)
		if r.ManagedElsewhere || isOtherUpdate {
			return admission.Result{}, nil
		}
		var signature []patch.Op
		if req.Operation == admissionv1.Update {
			signature = concurrency.SignCancelRequest(req.OldObject, r, req.UserInfo.Username).Apply(r)
			if change := concurrency.DropCopiedHold(req.OldObject, r); !change.IsZero() {
				return admission.Result{Patch: append(signature, change.Apply(r)...)}, nil
			}
			now = concurrency.NextArrival(req.OldObject, now)
		}
		index, facts, err := lookup(ctx, r)
		if err != nil {
			return admission.Result{}, fmt.Errorf("looking up the run's concurrency controls: %w", err)
		}
		decision := concurrency.Admit(r, facts, index, now)
		if decision.Refusal != "" {
			return admission.Deny(http.StatusForbidden, decision.Refusal), nil
		}
		return admission.Result{Patch: append(signature, decision.Change.Apply(r)...), Warnings: decision.Warnings}, nil
	}
}
