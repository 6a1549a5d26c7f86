// Package resolution wakes resolvers for their next attempt, and removes absorbed duplicates.
package resolution

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
)

type reconciler struct {
	controllers.Deps

	requests *kube.Informer[resolution.Request]
}

// Setup adds the reconciler, whose keys are ResolutionRequests.
func Setup(mgr manager.Manager, deps controllers.Deps, requests *kube.Informer[resolution.Request]) error {
	return controllers.Register(mgr, "resolution", 4, &reconciler{deps, requests}, func(queue controllers.Queue) {
		requests.OnChange(func(_, request *resolution.Request) {
			if request != nil {
				queue.Add(controllers.Key(request.Namespace, request.Name))
			}
		})
	})
}

func (r *reconciler) Reconcile(ctx context.Context, key reconcile.Request) (reconcile.Result, error) {
	request := r.requests.Get(key.Namespace, key.Name)
	switch {
	case request == nil:
		return reconcile.Result{}, nil
	case r.Config.Resolution == config.Audit:
		return reconcile.Result{}, r.audit(ctx, request)
	case request.IsDuplicate():
		err := cluster.Requests.Delete(ctx, r.Client, request.Namespace, request.Name, metav1.Preconditions{UID: &request.UID})
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	// Scope is not asked: only admission writes a record, and a request that has one must be woken to end.
	due, retrying := r.Config.Retry.NextAttempt(request)
	if owner := r.Find(request.Namespace, request.Owner); !retrying || owner != nil && owner.Finished() {
		return reconcile.Result{}, nil
	}
	if due.After(r.Clock.Now()) {
		return r.WakeAt(due), nil
	}
	return reconcile.Result{}, r.retry(ctx, request)
}

func (r *reconciler) retry(ctx context.Context, request *resolution.Request) error {
	attempt := request.Attempt() + 1
	ops := []patch.Op{patch.IfUnchanged(request.ResourceVersion)}
	if request.Annotations == nil {
		ops = append(ops, patch.AddJSON(run.AnnotationsPath, patch.EmptyObject))
	}
	ops = append(ops, patch.Add(patch.Member(run.AnnotationsPath, v1alpha1.AnnotationAttempt), strconv.Itoa(attempt)))
	if _, err := cluster.Requests.Patch(ctx, r.Client, request.Namespace, request.Name, ops); apierrors.IsConflict(err) {
		return nil // The newer version is on its way.
	} else if err != nil {
		return client.IgnoreNotFound(err)
	}
	resolver := "other"
	if resolution.IsBuiltIn(request.Resolver()) {
		resolver = request.Resolver()
	}
	r.Metrics.Retries.WithLabelValues(resolver).Inc()
	record, _ := request.Record()
	r.Events.Record(events.Event{
		About: subject(request), Warning: true, Reason: "ResolutionRetried",
		Message: fmt.Sprintf("attempt %d, after: %s", attempt, record.Cause),
	})
	return nil
}

func (r *reconciler) audit(ctx context.Context, request *resolution.Request) error {
	class := r.Config.Retry.Classifier.Classify(request.Resolver(), request.Condition.Reason, request.Condition.Message)
	if request.Outcome() != run.Failed || class == resolution.Permanent {
		return nil
	}
	ns, err := kube.Optional(r.Namespace(ctx, request.Namespace))
	if ns != nil && r.Config.Scope.Requests.Covers(ns.Labels, request.Labels) {
		r.Events.Record(events.Event{
			About: subject(request), Warning: true, Reason: "WouldRetryResolution",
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
