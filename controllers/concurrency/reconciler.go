// Package concurrency starts and cancels runs as the planner says.
//
// It has one key for the whole cluster, because a run may be in several groups
// and a group may span namespaces. A plan takes time in proportion to the
// unfinished runs, and changes that come meanwhile share the next one.
package concurrency

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

const (
	// unsettledRetry is when what could not be placed or deleted is tried again.
	unsettledRetry    = time.Second
	disconnectedRetry = 100 * time.Millisecond
)

type reconciler struct {
	controllers.Deps

	controlCache *cluster.ControlCache
	placer       *assignmentCache
	assumeCache  *scheduler.AssumeCache
	reporter     *reporter
	// revision counts the changes that may move runs between groups.
	revision atomic.Int64
	caughtUp bool
	vanished tombstones
	// sparedPods are abandoned pods that are left where they are.
	sparedPods sets.Set[types.UID]
}

// Setup adds the reconciler. requests stays empty while the cluster serves none.
func Setup(mgr manager.Manager, deps controllers.Deps, controlCache *cluster.ControlCache, requests *kube.Informer[resolution.Request]) error {
	r := &reconciler{
		Deps:         deps,
		controlCache: controlCache,
		placer:       newPlacer(deps, controlCache, requests),
		assumeCache:  scheduler.NewAssumeCache(),
		reporter:     &reporter{Deps: deps, controlCache: controlCache},
	}
	r.placer.creations.watch(deps.RunCache)
	if err := mgr.Add(r.reporter); err != nil {
		return err
	}
	return controllers.Register(mgr, "concurrency", 1, r, func(queue controllers.Queue) {
		r.watch(func() { queue.Add(reconcile.Request{}) }, requests)
	})
}

func (r *reconciler) watch(plan func(), requests *kube.Informer[resolution.Request]) {
	placeAnew := func() {
		r.revision.Add(1)
		plan()
	}
	r.controlCache.OnEdit(plan)
	r.placer.creations.onRecord(plan)
	r.OnTektonChange(placeAnew)
	r.controlCache.Pipelines.OnChange(func(_, _ *run.Definition) { placeAnew() })
	r.controlCache.Tasks.OnChange(func(_, _ *run.Definition) { placeAnew() })
	r.Namespaces.OnChange(func(old, current *cluster.Namespace) {
		if old != nil && current != nil && !maps.Equal(old.Labels, current.Labels) {
			placeAnew()
		}
	})
	r.OnRunChange(func(old, current *run.Run) {
		if old == nil || current == nil || scheduler.AffectsSchedule(old, current) {
			plan()
		}
	})
	r.Pods.OnChange(func(old, current *run.Pod) {
		if old == nil || current == nil || !old.GraceEnds.Equal(current.GraceEnds) {
			plan()
		}
	})
	requests.OnChange(func(old, current *resolution.Request) {
		if cmp.Or(current, old).Owner.Kind == run.PipelineRun && (current == nil || current.Outcome() != run.Unfinished) {
			plan()
		}
	})
	plan()
}

func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	// A fresh view of the runs beside an old one of the pods or the controls would give away a slot that is not free.
	if !r.Current() || !r.controlCache.Controls.Current() || !r.controlCache.ClusterControls.Current() {
		return reconcile.Result{RequeueAfter: disconnectedRetry}, nil
	}
	if !r.caughtUp {
		if err := r.catchUp(ctx); err != nil {
			return reconcile.Result{}, err
		}
		r.caughtUp = true
	}
	now := r.Clock.Now()
	runs := r.assumeCache.Overlay(r.Unfinished())
	dependents := scheduler.FindDependents(runs, r.countedPods(), r.Find, now)
	r.vanished.inform(dependents, runs, r.Find, now)
	snapshot := scheduler.Snapshot{Now: now, HasActiveDependents: dependents.HasActiveDependents, Assumed: sets.New[types.UID](), Backoff: sets.New[types.UID]()}
	r.placer.place(ctx, &snapshot, r.revision.Load(), append(runs, dependents.Finished...), dependents.Tombstones)
	next := dependents.Next
	if len(snapshot.Backoff) > 0 {
		next = run.Earliest(next, now.Add(unsettledRetry))
	}
	resends := r.assumeCache.Inform(&snapshot)

	plan := scheduler.Schedule(snapshot)
	r.vanished.starting(plan.Actions)
	leftovers := slices.DeleteFunc(dependents.Cancels, func(a scheduler.Action) bool { return snapshot.Backoff.Has(a.Run.UID) || !r.mayTouch(ctx, a.Run) })
	if !r.act(ctx, slices.Concat(resends, plan.Actions, leftovers)) {
		next = now
	}
	if !r.deleteStrayPods(ctx, dependents.StrayPods) {
		next = run.Earliest(next, now.Add(unsettledRetry))
	}
	r.tellWaits(plan)
	r.reporter.publish(snapshot.Index, plan)
	return r.WakeAt(run.Earliest(run.Earliest(next, plan.Next), r.assumeCache.Next(now))), nil
}
