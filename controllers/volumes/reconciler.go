// Package volumes removes template claims in the right order.
//
// Its keys are namespaces. It decides from the caches, so a namespace in which nothing is due
// costs no request. Steps that cannot be undone are decided a second time: see destroy.go.
package volumes

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/times"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

type caches interface {
	CachedNamespace(name string) *cluster.Namespace
	VolumesIn(namespace string) volumes.Namespace
	UnfinishedIn(namespace string) []*run.Run
	Tekton() tekton.Settings
	WaitForVolumeCaches(ctx context.Context) error
	CatchUpWithRuns(ctx context.Context) error
}

type client interface {
	GetRun(ctx context.Context, namespace string, owner run.Owner) (*run.Run, error)
	GetNamespace(ctx context.Context, name string) (*cluster.Namespace, error)
	ListOtherPods(ctx context.Context, namespace string) ([]*workload.Pod, error)

	AddClaimOwner(ctx context.Context, claim *volumes.Claim, owner *run.Run) error
	DeleteAssistant(ctx context.Context, a *workload.Assistant) error
	DeletePod(ctx context.Context, pod *workload.Pod) error
	DeleteClaim(ctx context.Context, claim *volumes.Claim) error
	UnprotectClaim(ctx context.Context, claim *volumes.Claim) error
}

type reconciler struct {
	controllers.Env

	caches caches
	client client
	memory *memory
}

func newReconciler(env controllers.Env, caches caches, client client) *reconciler {
	return &reconciler{Env: env, caches: caches, client: client, memory: newMemory(env)}
}

func (r *reconciler) Reconcile(ctx context.Context, key reconcile.Request) (reconcile.Result, error) {
	ns := r.caches.CachedNamespace(key.Name)
	if ns == nil {
		r.memory.countOrphans(key.Name, 0)
		return reconcile.Result{}, nil
	}
	decision := r.decide(ns, nil)

	var (
		errs        []error
		orphans     int
		destructive []volumes.Step
	)
	for _, step := range decision.Steps {
		if step.Verb == volumes.ReportOrphan {
			orphans++
		}
		if step.Verb.Destroys() {
			destructive = append(destructive, step)
		} else {
			errs = append(errs, r.take(ctx, step))
		}
	}
	r.memory.countOrphans(ns.Name, orphans)
	if len(destructive) > 0 {
		again, err := r.destroy(ctx, ns.Name, destructive)
		decision.Next, errs = times.Earliest(decision.Next, again), append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return reconcile.Result{}, err
	}
	return r.WakeAt(decision.Next), nil
}

// decide returns the steps that are due according to the caches, and to the pods that are in none of them.
func (r *reconciler) decide(ns *cluster.Namespace, otherPods []*workload.Pod) volumes.Decision {
	objects := r.caches.VolumesIn(ns.Name)
	if !objects.NeedsALook() {
		return volumes.Decision{}
	}
	objects.Pods = append(objects.Pods, otherPods...)
	objects.Surroundings = volumes.Surroundings{Namespace: ns.Settings, Chart: r.Config.Claims, Tekton: r.caches.Tekton().In(ns.Name)}
	objects.Now, objects.DeleteOrphans = r.Clock.Now(), r.Config.DeleteOrphans
	objects.Tombstones, objects.Sightings = r.memory.tombstonesIn(ns.Name), r.memory.sightingsOf(objects.Claims)

	decision := volumes.Decide(objects)
	decision.Steps = slices.DeleteFunc(decision.Steps, func(step volumes.Step) bool {
		until := r.memory.postponedUntil(step)
		decision.Next = times.Earliest(decision.Next, until)
		return !until.IsZero() || !r.isInScope(ns, step)
	})
	return decision
}

func (r *reconciler) isInScope(ns *cluster.Namespace, step volumes.Step) bool {
	if step.Run == nil {
		return r.Config.Scope.PipelineRuns.Covers(ns.Labels, step.Claim.Labels)
	}
	return r.Config.Scope.For(step.Run.Kind).Covers(ns.Labels, step.Run.Labels)
}
