package mutators

import (
	"context"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/version"
)

// Probe signs a dry run, which proves that the API server reaches and trusts the webhook.
func Probe(_ context.Context, req *admission.Request[run.Run]) (admission.Result, error) {
	var change run.Change
	if req.DryRun {
		change.SetAnnotation(v1alpha1.LabelProbe, version.String())
	}
	return admission.Result{Patch: change.Apply(req.Object)}, nil
}
