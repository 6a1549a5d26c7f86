// Package resolution wakes resolvers for their next attempt, and removes absorbed duplicates.
package resolution

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
)

type caches interface {
	Request(namespace, name string) *resolution.Request
	Find(namespace string, owner run.Owner) *run.Run
	Namespace(ctx context.Context, name string) (*cluster.Namespace, error)
}

type client interface {
	SetAttempt(ctx context.Context, request *resolution.Request, attempt int) error
	DeleteRequest(ctx context.Context, request *resolution.Request) error
}

type reconciler struct {
	controllers.Env

	caches caches
	client client
}

// Setup adds the reconciler, whose keys are ResolutionRequests.
func Setup(mgr manager.Manager, deps controllers.Deps) error {
	r := &reconciler{Env: deps.Env, caches: deps.Cache, client: deps.Client}
	return controllers.Register(mgr, "resolution", 4, r, func(queue controllers.Queue) {
		deps.Cache.Requests.OnChange(func(_, request *resolution.Request) {
			if request != nil {
				queue.Add(controllers.Key(request.Namespace, request.Name))
			}
		})
	})
}

func (r *reconciler) Reconcile(ctx context.Context, key reconcile.Request) (reconcile.Result, error) {
	request := r.caches.Request(key.Namespace, key.Name)
	switch {
	case request == nil:
		return reconcile.Result{}, nil
	case r.Config.Resolution == config.Audit:
		return reconcile.Result{}, r.audit(ctx, request)
	case request.IsDuplicate():
		return reconcile.Result{}, kube.IgnoreNotFound(r.client.DeleteRequest(ctx, request))
	}
	// Scope is not asked: only admission writes a record, and a request that has one must be woken to end.
	due, retrying := r.Config.Retry.NextAttempt(request)
	owner := r.caches.Find(request.Namespace, request.Owner)
	ownerHasFinished := owner != nil && owner.Finished()
	if !retrying || ownerHasFinished {
		return reconcile.Result{}, nil
	}
	if due.After(r.Clock.Now()) {
		return r.WakeAt(due), nil
	}
	return reconcile.Result{}, r.retry(ctx, request)
}

func (r *reconciler) retry(ctx context.Context, request *resolution.Request) error {
	attempt := request.Attempt() + 1
	err := r.client.SetAttempt(ctx, request, attempt)
	if apierrors.IsConflict(err) {
		return nil // The newer version is on its way.
	}
	if err != nil {
		return kube.IgnoreNotFound(err)
	}
	resolver := "other"
	if resolution.IsBuiltIn(request.Resolver()) {
		resolver = request.Resolver()
	}
	r.Metrics.Retries.WithLabelValues(resolver).Inc()
	record, _ := request.Record()
	r.Events.Record(events.Event{
		About: subject(request), Warning: true, Reason: events.ResolutionRetried,
		Message: fmt.Sprintf("attempt %d, after: %s", attempt, record.Cause),
	})
	return nil
}

func (r *reconciler) audit(ctx context.Context, request *resolution.Request) error {
	class := r.Config.Retry.Classifier.Classify(request.Resolver(), request.Condition.Reason, request.Condition.Message)
	if request.Outcome() != run.Failed || class == resolution.Permanent {
		return nil
	}
	ns, err := kube.Optional(r.caches.Namespace(ctx, request.Namespace))
	if ns != nil && r.Config.Scope.Requests.Covers(ns.Labels, request.Labels) {
		r.Events.Record(events.Event{
			About: subject(request), Warning: true, Reason: events.WouldRetryResolution,
			Message: fmt.Sprintf("usher would have retried this failure (%s): %s", class, request.Condition.Message),
		})
	}
	return err
}

// subject is the run that asked, since that is where its user looks.
func subject(request *resolution.Request) corev1.ObjectReference {
	if request.Owner.Kind == run.PipelineRun || request.Owner.Kind == run.TaskRun {
		return events.AboutOwner(request.Namespace, request.Owner)
	}
	return corev1.ObjectReference{
		APIVersion: "resolution.tekton.dev/v1beta1", Kind: "ResolutionRequest",
		Namespace: request.Namespace, Name: request.Name, UID: request.UID,
	}
}
