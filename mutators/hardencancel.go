package mutators

import (
	"context"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// HardenCancel turns a user's cancel of a waiting run into a request, which the controller carries out.
// So the run starts no finally task, and is never stored in a state that reads as a success.
func HardenCancel(_ context.Context, req *admission.Request[run.Revision]) (admission.Result, error) {
	change := concurrency.HardenCancel(req.OldObject.Run, req.Object.Run, req.UserInfo.Username)
	return admission.Result{Patch: change.Apply(req.Object.Run)}, nil
}
