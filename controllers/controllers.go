// Package controllers holds what the reconcilers in its subpackages share. Each
// of them reads the caches, asks a pure decision what to do, and does it.
package controllers

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/metrics"
)

// Deps are what each reconciler's Setup is given. The reconciler itself keeps the Env,
// and sees Cache and Client only through interfaces that list what it reads and writes.
type Deps struct {
	Env

	Cache  *Cache
	Client cluster.Client
}

// Env is what every reconciler uses besides the cluster.
type Env struct {
	Config  *config.Config
	Events  EventRecorder
	Metrics *metrics.Controller
	Clock   clock.Clock
}

// EventRecorder writes an Event in the background, unless it has done so lately.
type EventRecorder interface {
	Record(events.Event)
}

// Queue takes the keys that a reconciler is to look at.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Key is a reconcile request.
func Key(namespace, name string) reconcile.Request {
	var request reconcile.Request
	request.Namespace, request.Name = namespace, name
	return request
}

// Register runs a reconciler while this replica leads. watch is called then, to connect the caches to its queue.
func Register(mgr manager.Manager, name string, workers int, r reconcile.Reconciler, watch func(Queue)) error {
	c, err := controller.New(name, mgr, controller.Options{
		Reconciler:              r,
		MaxConcurrentReconciles: workers,
		// The default backs off to a quarter of an hour, which a waiting run would feel.
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](20*time.Millisecond, 10*time.Second),
	})
	if err != nil {
		return err
	}
	return c.Watch(source.Func(func(_ context.Context, queue Queue) error {
		watch(queue)
		return nil
	}))
}

// WakeAt asks for another reconcile at t, or for none if t is zero.
func (e Env) WakeAt(t time.Time) reconcile.Result {
	if t.IsZero() {
		return reconcile.Result{}
	}
	return reconcile.Result{RequeueAfter: max(t.Sub(e.Clock.Now()), time.Millisecond)}
}
