package concurrency

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/times"
	"github.com/tekton-usher/usher/internal/waiting"
)

const (
	// reportEvery coalesces a control's status writes, however fast its queue moves.
	reportEvery = 2 * time.Second
	// reportAgainAfter puts right a status that someone else has changed, and lets idle series expire.
	reportAgainAfter = time.Minute
	statusWriters    = 8
)

type controlCache interface {
	Index() *concurrency.Index
	Stored(control *concurrency.Control) *concurrencyapi.Control
	Tekton() tekton.Settings
}

type statusWriter interface {
	WriteStatus(ctx context.Context, control *concurrency.Control, status v1alpha1.ControlStatus) error
}

// reporter turns the latest decisions into statuses and gauges, off the path that starts runs.
type reporter struct {
	controllers.Env

	controls   controlCache
	client     statusWriter
	namespaces *intake.Partitioner
	reports    *reports

	// reported is what the last round was about, at reportedAt. It is nil if that round left anything to check.
	reported   *summary
	reportedAt time.Time
}

func (r *reporter) report(ctx context.Context) {
	latest := r.reports.latest()
	if len(latest.queues) == 0 || latest == r.reported && r.Clock.Since(r.reportedAt) < reportAgainAfter {
		return
	}
	groups := map[*concurrency.Control][]*waiting.Group{}
	for _, queues := range latest.queues {
		for _, g := range queues.Groups() {
			groups[g.Control] = append(groups[g.Control], g)
		}
	}
	r.setGauges(latest)
	if r.Metrics.Controls.IsOn() {
		r.setControlSeries(latest, groups)
	}
	if r.reported, r.reportedAt = latest, r.Clock.Now(); r.writeStatuses(ctx, latest, groups) > 0 {
		r.reported = nil
	}
}

func (r *reporter) setGauges(latest *summary) {
	held, longest := map[run.Kind]int{run.PipelineRun: 0, run.TaskRun: 0}, 0
	var oldest, oldestUnpaused time.Time
	for _, queues := range latest.queues {
		for _, w := range queues.Waits() {
			held[w.Run.Kind]++
			oldest, oldestUnpaused = times.Earliest(oldest, w.Arrival.At), times.Earliest(oldestUnpaused, w.UnpausedSince())
		}
		for _, g := range queues.Groups() {
			longest = max(longest, len(g.Waiting))
		}
	}
	for kind, n := range held {
		r.Metrics.Held.WithLabelValues(string(kind)).Set(float64(n))
	}
	r.Metrics.LongestQueue.Set(float64(longest))
	r.Metrics.OldestHeld.Set(float64(max(oldest.Unix(), 0)))
	r.Metrics.OldestUnpaused.Set(float64(max(oldestUnpaused.Unix(), 0)))
}

// writeStatuses returns how many were not up to date.
func (r *reporter) writeStatuses(ctx context.Context, latest *summary, groups map[*concurrency.Control][]*waiting.Group) (stale int) {
	index := r.controls.Index().At(r.Clock.Now())
	clusterIsCounted := !slices.ContainsFunc(r.namespaces.Names(), func(name string) bool {
		return latest.byNamespace[name].clusterControls != index.RevisionFor("")
	})
	var writes errgroup.Group
	writes.SetLimit(statusWriters)
	notReady := 0
	for _, c := range index.All() {
		stored := r.controls.Stored(c)
		if stored == nil {
			stale++
			continue
		}
		status := waiting.Status(c, groups[c], r.surroundingsOf(c), stored.Status, r.Clock.Now())
		if meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionReady) {
			notReady++
		}
		// Just after an edit, no run has been counted under the new generation yet.
		isCounted := clusterIsCounted
		if c.Namespace != "" {
			isCounted = latest.byNamespace[c.Namespace].controls == index.RevisionFor(c.Namespace)
		}
		if isCounted && !equality.Semantic.DeepEqual(status, stored.Status) {
			stale++
			writes.Go(func() error { return r.writeStatus(ctx, c, status) })
		}
	}
	r.Metrics.ControlsNotReady.Set(float64(notReady))
	err := writes.Wait()
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "cannot write a control's status, and will try again")
	}
	return stale
}

func (r *reporter) writeStatus(ctx context.Context, c *concurrency.Control, status v1alpha1.ControlStatus) error {
	err := kube.IgnoreNotFound(r.client.WriteStatus(ctx, c, status))
	if err != nil {
		return fmt.Errorf("%s in namespace %q: %w", c, c.Namespace, err)
	}
	return nil
}

func (r *reporter) surroundingsOf(c *concurrency.Control) waiting.Surroundings {
	rule, labels := r.Config.Scope.For(c.Kind), r.namespaces.Labels(c.Namespace)
	selects := func(namespace string) bool { return c.SelectsNamespace(r.namespaces.Labels(namespace)) }
	return waiting.Surroundings{
		SelectsNoNamespace: c.Namespace == "" && c.Problem == nil && !slices.ContainsFunc(r.namespaces.Names(), selects),
		HoldsTaskRuns:      r.controls.Tekton().HoldsTaskRuns(),
		RuleDisabled:       rule.Disabled,
		Excluded:           labels != nil && !rule.CoversNamespace(labels),
	}
}
