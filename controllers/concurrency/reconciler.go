// Package concurrency starts and cancels runs as package scheduler decides.
//
// Its keys are namespaces. Namespaces that share a group under a control with scope Cluster are one
// partition, and share a key. The worker only decides: every request goes to the namespace's own lane
// in the background, so a namespace whose writes hang delays no other.
package concurrency

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/tekton"
)

type caches interface {
	definition.Caches
	UnfinishedIn(namespace string) []*run.Run
	PodsIn(namespace string) []*run.Pod
	AssistantPodsIn(namespace string) []*run.Pod
	Find(namespace string, owner run.Owner) *run.Run
	StalledFetches(namespace string) map[types.UID]time.Time
	QuotasIn(namespace string) []*quota.Quota
	DefaultStorageClass() string
	Index() *concurrency.Index
	Tekton() tekton.Settings
	WaitForSchedulingCaches(ctx context.Context) error
}

type client interface {
	definition.Client
	GetRun(ctx context.Context, namespace string, owner run.Owner) (*run.Run, error)
	Confirm(ctx context.Context, confirmation scheduler.Confirmation) (scheduler.Reading, error)

	ChangeRun(ctx context.Context, r *run.Run, change run.Change, now time.Time) (*run.Run, error)
	DeletePod(ctx context.Context, pod *run.Pod) error
}

type reconciler struct {
	controllers.Env

	caches caches
	client client
	// add puts a key in the work queue.
	add func(key string)

	cache       *scheduler.Cache
	loader      *definition.Loader
	partitioner scheduler.Partitioner
	lanes       lanes
	reports     reports
}

func newReconciler(env controllers.Env, caches caches, client client) *reconciler {
	options := scheduler.Options{
		Holds: env.Config.Scope.Holds, GatesMissedRuns: env.Config.GatesMissedRunsIn, Audit: env.Config.Concurrency == config.Audit,
	}
	return &reconciler{
		Env: env, caches: caches, client: client, cache: scheduler.NewCache(options), loader: definition.NewLoader(caches, client),
	}
}

// source is the scheduler.Source.
type source struct {
	caches

	loader *definition.Loader
}

func (s source) Definition(r *run.Run) definition.Result { return s.loader.Get(r) }

func (r *reconciler) Reconcile(ctx context.Context, key reconcile.Request) (reconcile.Result, error) {
	// A fresh view of the runs beside an old one of the pods or the controls would give away a slot that is not free.
	if err := r.caches.WaitForSchedulingCaches(ctx); err != nil {
		return reconcile.Result{}, err
	}
	partition, isItsKey := r.partitionOf(key.Name)
	if !isItsKey {
		return reconcile.Result{}, nil
	}
	snapshot := r.cache.Snapshot(source{r.caches, r.loader}, partition, r.Clock.Now())
	decision := scheduler.Schedule(snapshot)
	r.cache.Assume(decision)
	r.dispatch(ctx, partition, decision)
	nextLoad := r.loadDefinitions(ctx, decision.Loads)
	r.tellWaits(decision)
	r.reports.publish(partition, decision)
	return r.WakeAt(run.Earliest(decision.Next, nextLoad)), nil
}

// enqueue asks for a pass over the namespace's partition.
func (r *reconciler) enqueue(namespace string) { r.add(r.partitioner.Key(namespace)) }

// partitionOf hands the work on to other keys, where namespaces have been joined or parted.
func (r *reconciler) partitionOf(namespace string) (_ scheduler.Partition, isItsKey bool) {
	partition, regrouped := r.partitioner.PartitionOf(namespace, r.caches.Index(), r.caches.Tekton())
	for _, other := range regrouped {
		r.enqueue(other)
	}
	isItsKey = partition.Key() == namespace
	if !isItsKey {
		r.enqueue(namespace)
	}
	return partition, isItsKey
}
