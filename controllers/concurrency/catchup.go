package concurrency

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// catchUp waits until the cache shows every run that the previous leader
// started. Planning from an older view could give the same slot away twice.
func (r *reconciler) catchUp(ctx context.Context) error {
	for _, kind := range []run.Kind{run.PipelineRun, run.TaskRun} {
		released, err := cluster.Runs(kind).WithLabels(v1alpha1.LabelReleased).List(ctx, r.Client, "")
		if err != nil {
			return fmt.Errorf("listing released runs: %w", err)
		}
		for _, live := range released {
			if live.Finished() {
				continue
			}
			if err := r.awaitInCache(ctx, live); err != nil {
				return fmt.Errorf("waiting for the cache to show %s %s: %w", kind, live.Key(), err)
			}
		}
	}
	return nil
}

func (r *reconciler) awaitInCache(ctx context.Context, live *run.Run) error {
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 10*time.Second, true, func(ctx context.Context) (bool, error) {
		if cached := r.Find(live.Namespace, live.AsOwner()); cached != nil {
			return !scheduler.Newer(live, cached), nil
		}
		current, err := kube.Optional(cluster.Runs(live.Kind).Get(ctx, r.Client, live.Namespace, live.Name))
		return current == nil || current.UID != live.UID, err
	})
}
