package cluster

import (
	"context"
	"encoding/json"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
)

// ChangeRun writes a change to a run that is still as it was seen, and returns the result. If the change needs a mark, that goes first.
func ChangeRun(ctx context.Context, c *kube.Client, r *run.Run, change run.Change, now time.Time) (*run.Run, error) {
	runs := Runs(r.Kind)
	if mark := change.Mark(r, now); mark != nil {
		marked, err := runs.Patch(ctx, c, r.Namespace, r.Name, run.MarkPatch(r, mark), "status")
		if err != nil || c.IsDryRun() {
			return marked, err // In a dry run, the second write would not find the mark.
		}
		r = marked
	}
	return runs.Patch(ctx, c, r.Namespace, r.Name, change.Conditional(r))
}

// WriteStatus replaces the status of this very control.
func WriteStatus(ctx context.Context, c *kube.Client, control *concurrency.Control, status v1alpha1.ControlStatus) error {
	encoded, err := json.Marshal(status)
	if err != nil {
		return err
	}
	ops := []patch.Op{patch.Test("/metadata/uid", string(control.UID)), patch.AddJSON("/status", encoded)}
	_, err = ControlsIn(control.Namespace).Patch(ctx, c, control.Namespace, control.Name, ops, "status")
	return err
}
