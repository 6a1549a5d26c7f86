package mutators

import (
	"context"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
)

// KeepSpec restores the stored spec around a new spec.status.
//
// Tekton applies its defaults on every update, and then refuses any change to
// the spec. So once an admin has changed those defaults, a run that was waiting
// could be neither started nor cancelled.
func KeepSpec(_ context.Context, req *admission.Request[run.Revision]) (admission.Result, error) {
	old, updated := req.OldObject, req.Object
	if old.SameSpec(updated) {
		return admission.Result{}, nil
	}
	var status run.Change
	status.SetStatus(updated.SpecStatus)
	ops := append([]patch.Op{patch.AddJSON("/spec", old.Spec)}, status.Apply(old.Clone())...)
	if message := updated.StatusMessage(); message != "" {
		ops = append(ops, patch.Add("/spec/statusMessage", message))
	}
	return admission.Result{Patch: ops}, nil
}

// KeepSpecOfHeld is KeepSpec for someone else's cancel or release of a held run. Tekton judges their other updates.
func KeepSpecOfHeld(ctx context.Context, req *admission.Request[run.Revision]) (admission.Result, error) {
	old, updated := req.OldObject, req.Object
	movesHeld := old.Unreleased() && updated.SpecStatus != old.SpecStatus
	isLetPast := old.Held() && old.Annotations[v1alpha1.AnnotationReleasedPast] != updated.Annotations[v1alpha1.AnnotationReleasedPast]
	isOtherUpdate := !movesHeld && !isLetPast && !updated.CancelRequested()
	if req.SubResource != "" || isOtherUpdate {
		return admission.Result{}, nil
	}
	return KeepSpec(ctx, req)
}
