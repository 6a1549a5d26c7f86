package mutators

import (
	"context"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// HardenCancel keeps a graceful cancel from starting a held run's finally tasks.
func HardenCancel(_ context.Context, req *admission.Request[run.Revision]) (admission.Result, error) {
	return admission.Result{Patch: concurrency.HardenCancel(req.OldObject.Run, req.Object.Run).Apply(req.Object.Run)}, nil
}
