package concurrency

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// reportEvery coalesces a control's status writes, however fast its queue moves.
const reportEvery = 2 * time.Second

// reporter turns the latest plan into statuses and gauges, off the path that starts runs.
type reporter struct {
	controllers.Deps

	controlCache *cluster.ControlCache
	latest       atomic.Pointer[report]
}

type report struct {
	index *concurrency.Index
	plan  scheduler.Decision
}

func (r *reporter) publish(index *concurrency.Index, plan scheduler.Decision) {
	r.latest.Store(&report{index, plan})
}

// Start reports while this replica leads.
func (r *reporter) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if latest := r.latest.Load(); latest != nil {
			r.setGauges(latest.plan)
			r.writeStatuses(ctx, latest)
		}
	}, reportEvery)
	return nil
}

func (r *reporter) setGauges(plan scheduler.Decision) {
	held, longest := map[run.Kind]int{run.PipelineRun: 0, run.TaskRun: 0}, 0
	var oldest time.Time
	for _, w := range plan.Waits {
		held[w.Run.Kind]++
		oldest = run.Earliest(oldest, w.Arrived)
	}
	for _, g := range plan.Groups {
		longest = max(longest, len(g.Waiting))
	}
	for kind, n := range held {
		r.Metrics.Held.WithLabelValues(string(kind)).Set(float64(n))
	}
	r.Metrics.LongestQueue.Set(float64(longest))
	r.Metrics.OldestHeld.Set(float64(max(oldest.Unix(), 0)))
}

func (r *reporter) writeStatuses(ctx context.Context, latest *report) {
	groups := map[*concurrency.Control][]*scheduler.Group{}
	for _, g := range latest.plan.Groups {
		groups[g.Control] = append(groups[g.Control], g)
	}
	notReady := 0
	for _, c := range latest.index.All() {
		stored := r.controlCache.Stored(c)
		if stored == nil {
			continue
		}
		around := scheduler.Surroundings{HoldsTaskRuns: r.Tekton().HoldsTaskRuns()}
		if ns := r.Namespaces.Get("", c.Namespace); ns != nil {
			around.Excluded = !r.Config.Scope.For(c.Kind).CoversNamespace(ns.Labels)
		}
		status := scheduler.Status(c, groups[c], around, stored.Status, r.Clock.Now())
		if meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionReady) {
			notReady++
		}
		if equality.Semantic.DeepEqual(status, stored.Status) {
			continue
		}
		if err := cluster.WriteStatus(ctx, r.Client, c, status); client.IgnoreNotFound(err) != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "cannot write a control's status", "namespace", c.Namespace, "name", c.Name)
		}
	}
	r.Metrics.ControlsNotReady.Set(float64(notReady))
}
