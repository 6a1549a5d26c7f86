package mutators

import (
	"context"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// OpenGate lets a held run create its tasks when a holder of the verb bypass starts it, as with "kubectl patch".
func OpenGate(_ context.Context, req *admission.Request[run.Revision]) (admission.Result, error) {
	return admission.Result{Patch: concurrency.OpenGateByHand(req.OldObject.Run, req.Object.Run).Apply(req.Object.Run)}, nil
}
