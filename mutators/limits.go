package mutators

import (
	"context"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/run"
)

// RefuseExcess refuses a new run that is past a limit, before any mutation works from the part that was read.
// It lets a pipeline's child through, since refusing that would fail its parent.
func RefuseExcess(_ context.Context, req *admission.Request[run.Run]) (admission.Result, error) {
	r := req.Object
	if req.Operation != admissionv1.Create || r.Excess == nil || r.IsChild() || r.ManagedElsewhere {
		return admission.Result{}, nil
	}
	return admission.Deny(http.StatusForbidden, r.Excess.Error()), nil
}
