package validators

import (
	"context"
	"net/http"

	kjson "sigs.k8s.io/json"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Environment is what the rules need to know about the cluster.
type Environment interface {
	Namespace(ctx context.Context, name string) (*cluster.Namespace, error)
	Tekton() tekton.Settings
}

// ControlObject is a control of either kind in a request.
type ControlObject struct{ concurrency.Resource }

// UnmarshalJSON decodes as the API server does, which Kubernetes' own types rely on.
func (o *ControlObject) UnmarshalJSON(data []byte) error {
	return kjson.UnmarshalCaseSensitivePreserveInts(data, &o.Resource)
}

// Control refuses a control with every mistake in it at once, and warns where a valid one will not bite.
func Control(env Environment, gatesMissedRuns bool) admission.Step[ControlObject] {
	return func(ctx context.Context, req *admission.Request[ControlObject]) (admission.Result, error) {
		control := concurrency.Compile(&req.Object.Resource, req.Object.CreationTimestamp.Time)
		if control.Problem != nil {
			return admission.Deny(http.StatusUnprocessableEntity, control.Problem.Error()), nil //nolint:nilerr // A denial is an answer.
		}
		ns := &cluster.Namespace{}
		if control.Namespace != "" {
			var err error
			if ns, err = env.Namespace(ctx, control.Namespace); err != nil {
				return admission.Result{}, err
			}
		}
		return admission.Result{Warnings: concurrency.Warnings(control, ns.Labels, env.Tekton().HoldsTaskRuns(), gatesMissedRuns)}, nil
	}
}
