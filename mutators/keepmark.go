package mutators

import (
	"context"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
)

// KeepCancelMark puts the mark of a cancelled run back into a status that lacks it.
//
// When Tekton's cache is behind, it writes the status that it made for an older version over
// the current one. The run would be stored as Cancelled and Unknown, which reads as a success.
func KeepCancelMark(_ context.Context, req *admission.Request[run.Revision]) (admission.Result, error) {
	mark, updated := req.OldObject.CancelMark, req.Object
	if req.SubResource != "status" || mark == nil || updated.CancelMark != nil || updated.Finished() || updated.Reason == "" {
		return admission.Result{}, nil
	}
	updated.CancelMark = mark
	return admission.Result{Patch: []patch.Op{patch.AddJSON(run.FirstConditionPath, mark.JSON())}}, nil
}
