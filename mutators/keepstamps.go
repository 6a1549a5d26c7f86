package mutators

import (
	"context"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// KeepStamps lets an apply or a replace succeed without disturbing usher's stamps or its hold.
func KeepStamps(tektonUser string) admission.Step[run.Revision] {
	return func(_ context.Context, req *admission.Request[run.Revision]) (admission.Result, error) {
		byTekton := req.UserInfo.Username == tektonUser
		result := admission.Result{Patch: concurrency.KeepStamps(req.OldObject.Run, req.Object, byTekton).Apply(req.Object.Run)}
		if len(result.Patch) > 0 && !byTekton {
			result.Warnings = []string{"usher kept this run's stamps and hold as they were, whatever the manifest says of them"}
		}
		return result, nil
	}
}
