// Package validators holds one file for each rule: a request in, denials and
// warnings out. The decisions themselves are in the packages under internal.
package validators

import (
	"context"
	"net/http"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// Stamps refuses an update that changes usher's stamps or starts a held run.
//
// Usher, Tekton and holders of the bypass verb never get here. The rule's match
// conditions let them by, so that they can act with no usher pod alive.
func Stamps(_ context.Context, req *admission.Request[run.Run]) (admission.Result, error) {
	if why := concurrency.ValidateUpdate(req.OldObject, req.Object); why != "" {
		return admission.Deny(http.StatusForbidden, why), nil
	}
	return admission.Result{}, nil
}
