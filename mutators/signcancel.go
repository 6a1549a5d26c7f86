package mutators

import (
	"context"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// SignCancelRequest keeps a user from asking for a cancel in another's name.
func SignCancelRequest(_ context.Context, req *admission.Request[run.Revision]) (admission.Result, error) {
	change := concurrency.SignCancelRequest(req.OldObject.Run, req.Object.Run, req.UserInfo.Username)
	return admission.Result{Patch: change.Apply(req.Object.Run)}, nil
}
