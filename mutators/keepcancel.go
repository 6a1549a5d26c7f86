package mutators

import (
	"context"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// KeepCancel stores the rest of an update that would take back the cancel of a governed run.
func KeepCancel(_ context.Context, req *admission.Request[run.Revision]) (admission.Result, error) {
	result := admission.Result{Patch: concurrency.KeepCancel(req.OldObject.Run, req.Object.Run).Apply(req.Object.Run)}
	if len(result.Patch) > 0 {
		result.Warnings = []string{"usher kept this run's cancel, since its slot may have been given away: create a new run"}
	}
	return result, nil
}
