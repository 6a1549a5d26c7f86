package mutators

import (
	"context"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/run"
)

// DropWaiting keeps the waiting annotation off a run that no longer waits, so that its tasks do not inherit it.
// It sees a start by hand, and Tekton's write from a copy that it read before the release.
func DropWaiting(_ context.Context, req *admission.Request[run.Revision]) (admission.Result, error) {
	var change run.Change
	if !req.Object.SpecStatus.Pending() && !req.Object.Held() && !req.Object.ManagedElsewhere {
		change.DropWaitingLine()
	}
	return admission.Result{Patch: change.Apply(req.Object.Run)}, nil
}
