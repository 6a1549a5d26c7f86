package resolution

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
)

type auditCaches interface {
	Request(namespace, name string) *resolution.Request
	Namespace(ctx context.Context, name string) (*cluster.Namespace, error)
}

// auditor reports the failures that usher would have retried. Its keys are ResolutionRequests.
type auditor struct {
	controllers.Env

	caches auditCaches
}

func setupAudit(mgr manager.Manager, deps controllers.Deps) error {
	return controllers.Register(mgr, "resolution", workers, &auditor{deps.Env, deps.Cache}, func(queue controllers.Queue) {
		deps.Cache.Requests.OnChange(func(_, request *resolution.Request) {
			if request != nil {
				queue.Add(controllers.Key(request.Namespace, request.Name))
			}
		})
	})
}

func (a *auditor) Reconcile(ctx context.Context, key reconcile.Request) (reconcile.Result, error) {
	request := a.caches.Request(key.Namespace, key.Name)
	if request == nil || request.Outcome() != run.Failed {
		return reconcile.Result{}, nil
	}
	class := a.Config.Retry.Classifier.Classify(request.Resolver(), request.Condition.Reason, request.Condition.Message)
	if class == resolution.Permanent {
		return reconcile.Result{}, nil
	}
	ns, err := kube.Optional(a.caches.Namespace(ctx, request.Namespace))
	if ns != nil && a.Config.Scope.Requests.Covers(ns.Labels, request.Labels) {
		a.Events.Record(events.Event{
			About: subject(request), Warning: true, Reason: events.WouldRetryResolution,
			Message: fmt.Sprintf("usher would have retried this failure (%s): %s", class, resolution.Redact(request.Condition.Message)),
		})
	}
	return reconcile.Result{}, err
}
