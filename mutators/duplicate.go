package mutators

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/resolution"
)

// Duplicate lets the second create of a run's ResolutionRequest succeed, since
// old versions of Tekton fail the run on "already exists". The copy gets another
// name and a type that no resolver serves, and the controller removes it.
//
// exists must read live: the two creates come within milliseconds.
func Duplicate(
	needed func() bool, exists func(ctx context.Context, namespace, name string) (bool, error),
) admission.Step[resolution.Request] {
	return func(ctx context.Context, req *admission.Request[resolution.Request]) (admission.Result, error) {
		request := req.Object
		if request.Owner.Kind == "" || request.Name == "" || request.Resolver() == "" || request.IsDuplicate() || !needed() {
			return admission.Result{}, nil
		}
		if found, err := exists(ctx, req.Namespace, request.Name); !found {
			return admission.Result{}, err
		}
		return admission.Result{Patch: []patch.Op{
			patch.Add("/metadata/name", fmt.Sprintf("%s-%.16x", v1alpha1.ResolverTypeDuplicate, sha256.Sum256([]byte(req.UID)))),
			patch.Add(patch.Member("/metadata/labels", v1alpha1.LabelResolverType), v1alpha1.ResolverTypeDuplicate),
		}}, nil
	}
}
