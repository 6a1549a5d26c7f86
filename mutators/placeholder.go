package mutators

import (
	"context"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// DropPlaceholderName keeps Tekton from labelling a held run with its own name in place of its remote Pipeline's.
func DropPlaceholderName(tektonUser string) admission.Step[run.Revision] {
	return func(_ context.Context, req *admission.Request[run.Revision]) (admission.Result, error) {
		if req.UserInfo.Username != tektonUser {
			return admission.Result{}, nil
		}
		return admission.Result{Patch: concurrency.DropPlaceholderName(req.OldObject.Run, req.Object.Run).Apply(req.Object.Run)}, nil
	}
}
