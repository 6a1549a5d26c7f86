package validators

import (
	"context"
	"net/http"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
)

// Cleanup looks at a new run's pvc-cleanup and pvc-retention. It refuses a
// misspelt value if enforce is set, and warns where Tekton will not let a claim be kept.
func Cleanup(env Environment, chart volumes.Policy, enforce bool) admission.Step[run.Run] {
	return func(ctx context.Context, req *admission.Request[run.Run]) (admission.Result, error) {
		ns, err := env.Namespace(ctx, req.Namespace)
		if err != nil {
			return admission.Result{}, err
		}
		warnings, mistake := volumes.Surroundings{Namespace: ns.Settings, Chart: chart, Tekton: env.Tekton().In(req.Namespace)}.Check(req.Object)
		switch {
		case mistake == nil:
			return admission.Result{Warnings: warnings}, nil
		case enforce:
			return admission.Deny(http.StatusUnprocessableEntity, mistake.Error()), nil
		default:
			return admission.Result{Warnings: []string{mistake.Error()}}, nil
		}
	}
}
