package mutators

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/run"
)

// Affinity stamps the plan on a new PipelineRun, and the right assistant on a new TaskRun.
func Affinity(_ context.Context, req *admission.Request[run.Run]) (admission.Result, error) {
	if req.Operation != admissionv1.Create {
		return admission.Result{}, nil
	}
	return admission.Result{Warnings: affinity.Check(req.Object), Patch: affinity.Admit(req.Object).Apply(req.Object)}, nil
}
