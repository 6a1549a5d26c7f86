// Package resolution wakes resolvers for their next attempt, ends the retries that cannot help, and removes absorbed duplicates.
package resolution

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

const (
	workers = 8
	// writeTimeout keeps a namespace whose writes hang from holding a worker.
	writeTimeout = 5 * time.Second
)

type caches interface {
	RequestsIn(namespace string) []*resolution.Request
	RequestsThatNeedALook(namespace string) []*resolution.Request
	Find(namespace string, owner run.Owner) *run.Run
	Tekton() tekton.Settings
}

type client interface {
	ChangeRequest(ctx context.Context, step resolution.Step, now time.Time) error
}

type reconciler struct {
	controllers.Env

	caches caches
	client client
	// stalled has the namespaces in which a write has just failed. told has the requests whose runs know why they wait.
	stalled, told *cache.Expiring
	// written has the versions that a step has replaced. A patch for one of those may not even apply, which is no conflict.
	written *cache.Expiring
}

func newReconciler(env controllers.Env, caches caches, client client) *reconciler {
	return &reconciler{
		Env: env, caches: caches, client: client,
		stalled: cache.NewExpiringWithClock(env.Clock), told: cache.NewExpiringWithClock(env.Clock),
		written: cache.NewExpiringWithClock(env.Clock),
	}
}

// Setup adds the reconciler, whose keys are namespaces.
func Setup(mgr manager.Manager, deps controllers.Deps) error {
	if deps.Config.Resolution == config.Audit {
		return setupAudit(mgr, deps)
	}
	r := newReconciler(deps.Env, deps.Cache, resolutionapi.Client{Client: deps.Client})
	return controllers.Register(mgr, "resolution", workers, r, func(queue controllers.Queue) {
		deps.Cache.Requests.OnChange(func(old, current *resolution.Request) {
			queue.Add(controllers.Key(cmp.Or(current, old).Namespace, ""))
		})
		deps.Cache.OnRunChange(func(_, r *run.Run) {
			if r != nil && resolution.IsEnding(r) {
				queue.Add(controllers.Key(r.Namespace, ""))
			}
		})
	})
}

// Reconcile does not ask for usher's scope: only admission writes a record, and a request that has one must be seen to its end.
func (r *reconciler) Reconcile(ctx context.Context, key reconcile.Request) (reconcile.Result, error) {
	namespace := key.Namespace
	if len(r.caches.RequestsThatNeedALook(namespace)) == 0 {
		return reconcile.Result{}, nil
	}
	// A namespace that cannot take its turn must not keep the others from theirs.
	isLeftOut := func(request *resolution.Request) bool {
		_, isStalled := r.stalled.Get(request.Namespace)
		return isStalled || request.Namespace == namespace
	}
	plan := r.Config.Retry.Plan(resolution.Namespace{
		Now: r.Clock.Now(), Requests: r.caches.RequestsIn(namespace), Elsewhere: slices.DeleteFunc(r.caches.RequestsThatNeedALook(""), isLeftOut),
		Find:        func(owner run.Owner) *run.Run { return r.caches.Find(namespace, owner) },
		TektonPolls: r.caches.Tekton().PollsResolvingRuns(), TektonSkipsUnfetched: r.caches.Tekton().SkipsUnfetchedTasks(),
	})
	for _, waiting := range plan.Waiting {
		r.tellWaiting(waiting)
	}
	var failures error
	for _, step := range plan.Steps {
		failures = errors.Join(failures, r.take(ctx, step))
		if errors.Is(failures, context.DeadlineExceeded) {
			break
		}
	}
	if failures != nil {
		r.stalled.Set(namespace, struct{}{}, 30*time.Second)
		return reconcile.Result{}, failures
	}
	return r.WakeAt(plan.Next), nil
}

func (r *reconciler) take(ctx context.Context, step resolution.Step) error {
	version := string(step.Request.UID) + step.Request.ResourceVersion
	if _, isStale := r.written.Get(version); isStale {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := r.client.ChangeRequest(ctx, step, r.Clock.Now())
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil // The newer version is on its way.
	}
	if err != nil {
		return err
	}
	r.written.Set(version, struct{}{}, time.Minute)
	if step.Ending == resolution.BudgetSpent {
		r.Metrics.RetriesExhausted.Inc()
	}
	if step.Verb == resolution.Attempt {
		r.tellRetried(step.Request)
	}
	return nil
}
