// Package concurrency starts and cancels runs as package scheduler decides.
//
// Its keys are namespaces. Namespaces that share a group under a control with scope Cluster are one
// partition, and share a key. The worker only decides: every request goes to the namespace's own lane
// in the background, so a namespace whose writes hang delays no other.
package concurrency

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/tekton"
)

type caches interface {
	scheduler.Source
	Index() *concurrency.Index
	Tekton() tekton.Settings
	WaitForCacheSync(ctx context.Context) error
}

type client interface {
	GetRun(ctx context.Context, namespace string, owner run.Owner) (*run.Run, error)
	Confirm(ctx context.Context, confirmation scheduler.Confirmation) (scheduler.Reading, error)

	ChangeRun(ctx context.Context, r *run.Run, change run.Change, now time.Time) (*run.Run, error)
	Fetch(ctx context.Context, fetch scheduler.Fetch, settings tekton.Settings) (scheduler.Fetched, error)
	DeletePod(ctx context.Context, pod *run.Pod) error
}

type reconciler struct {
	controllers.Env

	caches caches
	client client
	// add puts a key in the work queue.
	add func(key string)

	cache       *scheduler.Cache
	partitioner scheduler.Partitioner
	lanes       lanes
	reports     reports
}

func newReconciler(env controllers.Env, caches caches, client client) *reconciler {
	options := scheduler.Options{Holds: env.Config.Scope.Holds, Audit: env.Config.Concurrency == config.Audit}
	return &reconciler{Env: env, caches: caches, client: client, cache: scheduler.NewCache(options)}
}

func (r *reconciler) Reconcile(ctx context.Context, key reconcile.Request) (reconcile.Result, error) {
	// A fresh view of the runs beside an old one of the pods or the controls would give away a slot that is not free.
	if err := r.caches.WaitForCacheSync(ctx); err != nil {
		return reconcile.Result{}, err
	}
	partition, isItsKey := r.partitionOf(key.Name)
	if !isItsKey {
		return reconcile.Result{}, nil
	}
	snapshot := r.cache.Snapshot(r.caches, partition, r.Clock.Now())
	decision := scheduler.Schedule(snapshot)
	r.cache.Assume(decision)
	r.dispatch(ctx, partition, decision)
	r.tellWaits(decision)
	r.reports.publish(partition, decision)
	return r.WakeAt(decision.Next), nil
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
