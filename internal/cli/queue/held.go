package queue

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Held lists the runs that wait for usher in a namespace, or in all if it is empty, oldest first. Some may wait only for their cancel.
func Held(ctx context.Context, c *kube.Client, namespace string) ([]*run.Run, error) {
	pending, err := heldAsPending(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	gated, err := heldAtGates(ctx, c, namespace)
	return oldestFirst(pending, gated), err
}

// HeldElsewhere counts the runs of other namespaces that wait under a cluster control. It is 0 if that cannot be told.
func HeldElsewhere(ctx context.Context, c *kube.Client, namespace, control string, heldHere int) (n int) {
	selector := v1alpha1.LabelHeld + "=" + run.True + "," + v1alpha1.LabelClusterGroupPrefix + control
	for _, kind := range []run.Kind{run.PipelineRun, run.TaskRun} {
		runs, err := cluster.Runs(kind).WithLabels(selector).List(ctx, c, "")
		if err != nil {
			// A user who may not list other namespaces' runs still sees the control's count, which lags by a moment.
			if stored, err := concurrencyapi.ClusterControls.Get(ctx, c, "", control); err == nil {
				return max(int(stored.Status.Waiting)-heldHere, 0)
			}
			return 0
		}
		n += len(slices.DeleteFunc(runs, func(r *run.Run) bool { return r.Namespace == namespace || !r.Held() }))
	}
	return n
}

func oldestFirst(lists ...[]*run.Run) []*run.Run {
	runs := slices.Concat(lists...)
	slices.SortFunc(runs, func(a, b *run.Run) int { return cmp.Or(a.Arrived().Compare(b.Arrived()), run.CompareCreation(a, b)) })
	return runs
}

func heldAsPending(ctx context.Context, c *kube.Client, namespace string) (held []*run.Run, _ error) {
	for _, kind := range []run.Kind{run.PipelineRun, run.TaskRun} {
		labelled, err := kube.Optional(cluster.Runs(kind).WithLabels(v1alpha1.LabelHeld+"="+run.True).List(ctx, c, namespace))
		if err != nil {
			return nil, err
		}
		held = append(held, slices.DeleteFunc(labelled, func(r *run.Run) bool {
			isPending := r.Held() && r.SpecStatus.Pending()
			return !isPending && !r.Cancelling() || r.Deleting || r.ManagedElsewhere
		})...)
	}
	return held, nil
}

// heldAtGates has to list every PipelineRun, since one that usher has never seen has no label.
func heldAtGates(ctx context.Context, c *kube.Client, namespace string) ([]*run.Run, error) {
	var candidates []*run.Run
	err := cluster.PipelineRuns.Each(ctx, c, namespace, func(r *run.Run, _ []byte) {
		if r != nil && mayBeAtGate(r) {
			candidates = append(candidates, r)
		}
	})
	if err != nil {
		return nil, kube.IgnoreNotFound(err)
	}
	return AtGates(ctx, c, namespace, candidates)
}

func mayBeAtGate(r *run.Run) bool {
	return r.IsBeforeGate() && r.SpecStatus == run.StatusNone && !r.Cancelling() && !r.Deleting && !r.ManagedElsewhere
}

// AtGates returns those of a namespace's runs that wait at their gates. For a run that usher has not seen, that depends on the controls.
func AtGates(ctx context.Context, c *kube.Client, namespace string, runs []*run.Run) (gated []*run.Run, _ error) {
	var unseen []*run.Run
	for _, r := range runs {
		switch {
		case !mayBeAtGate(r):
		case r.GateIsClosed():
			gated = append(gated, r)
		case r.Resolved: // Until then Tekton has not tried to create a task, and a write could cost the run its Pipeline's labels.
			unseen = append(unseen, r)
		}
	}
	if len(unseen) == 0 {
		return gated, nil
	}
	controls, err := concurrencyapi.ReadControls(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	client := concurrencyapi.Client{Client: cluster.Client{Kube: c}}
	listed := concurrencyapi.NewListed(client, client, chartOf(ctx, c), tekton.Settings{}, unseen, nil)
	for info := range listed.View(ctx, concurrency.NewIndex(controls.Compiled()...), time.Now()).Runs() {
		if info.Missed {
			gated = append(gated, info.Run)
		}
	}
	return gated, ctx.Err()
}

// chartOf assumes the defaults for a user who may not read the chart's settings.
func chartOf(ctx context.Context, c *kube.Client) *config.Config {
	chart, err := cluster.ReadSettings(ctx, c)
	if err != nil {
		return config.Assumed()
	}
	return chart
}
