// Package affinity frees tasks whose pods wait for an affinity assistant that does not exist.
package affinity

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

const (
	// settle spares the live reads for most pods: by then they are scheduled, or their assistant is in the cache.
	settle = time.Second
	// maxRebuilds ends a fight with whatever ties each new pod to the same assistant.
	maxRebuilds = 5
)

type caches interface {
	Pod(namespace, name string) *run.Pod
	Assistant(namespace, name string) *run.Assistant
	Namespace(ctx context.Context, name string) (*cluster.Namespace, error)
}

type client interface {
	GetRun(ctx context.Context, namespace string, owner run.Owner) (*run.Run, error)
	ListAssistants(ctx context.Context, namespace string) ([]*run.Assistant, error)
	ChangeRun(ctx context.Context, r *run.Run, change run.Change, now time.Time) (*run.Run, error)
	DeletePod(ctx context.Context, pod *run.Pod) error
}

type reconciler struct {
	controllers.Env

	caches caches
	client client
	// rebuilds counts, by TaskRun, the pods that were deleted for it.
	rebuilds *cache.Expiring
}

func newReconciler(env controllers.Env, caches caches, client client) *reconciler {
	return &reconciler{Env: env, caches: caches, client: client, rebuilds: cache.NewExpiringWithClock(env.Clock)}
}

// Setup adds the reconciler, whose keys are pods.
func Setup(mgr manager.Manager, deps controllers.Deps) error {
	r := newReconciler(deps.Env, deps.Cache, deps.Client)
	return controllers.Register(mgr, "affinity", 2, r, func(queue controllers.Queue) { watch(deps.Cache, queue) })
}

func watch(c *cluster.ControllerCache, queue controllers.Queue) {
	check := func(pods ...*run.Pod) {
		for _, pod := range pods {
			if pod != nil && pod.AwaitsAssistant() {
				queue.AddAfter(controllers.Key(pod.Namespace, pod.Name), settle)
			}
		}
	}
	c.Pods.OnChange(func(_, pod *run.Pod) { check(pod) })
	c.Assistants.OnChange(func(old, current *run.Assistant) {
		isGoing := current == nil || current.Deleting
		if old != nil && isGoing {
			check(c.PodsIn(old.Namespace)...)
		}
	})
	c.Namespaces.OnChange(func(old, current *cluster.Namespace) {
		if old != nil && current != nil {
			check(c.PodsIn(current.Name)...)
		}
	})
}

func (r *reconciler) Reconcile(ctx context.Context, key reconcile.Request) (reconcile.Result, error) {
	pod := r.caches.Pod(key.Namespace, key.Name)
	if pod == nil || !pod.AwaitsAssistant() || pod.Owner.Kind != run.TaskRun {
		return reconcile.Result{}, nil
	}
	if a := r.caches.Assistant(pod.Namespace, pod.Assistant); a != nil && !a.Deleting {
		return reconcile.Result{}, nil
	}
	task, err := kube.Optional(r.client.GetRun(ctx, pod.Namespace, pod.Owner))
	if task == nil {
		return reconcile.Result{}, err
	}
	ns, err := kube.Optional(r.caches.Namespace(ctx, pod.Namespace))
	if ns == nil || !r.Config.Scope.TaskRuns.Covers(ns.Labels, task.Labels) {
		return reconcile.Result{}, err
	}
	assistants, err := r.client.ListAssistants(ctx, pod.Namespace)
	if err != nil {
		return reconcile.Result{}, err
	}
	if repair := affinity.Diagnose(pod, task, assistants); repair != nil {
		return reconcile.Result{}, r.repair(ctx, pod, task, repair)
	}
	return reconcile.Result{}, nil
}

func (r *reconciler) repair(ctx context.Context, pod *run.Pod, task *run.Run, repair *affinity.Repair) error {
	stored, _ := r.rebuilds.Get(task.UID)
	rebuilds, _ := stored.(int)
	event := events.Event{About: events.AboutRun(task), Warning: true}
	switch {
	case r.Config.Affinity == config.Audit:
		event.Reason, event.Message = events.WouldRepairAffinity, repair.Why
	case rebuilds >= maxRebuilds:
		event.Reason = events.AffinityNotRepaired
		event.Message = fmt.Sprintf("each new pod waits for %s again: look for it in the pod template", pod.Assistant)
	default:
		_, err := r.client.ChangeRun(ctx, task, repair.Change, r.Clock.Now())
		if err != nil {
			return fmt.Errorf("correcting TaskRun %s: %w", task.Key(), err)
		}
		// Being scheduled changes the resource version, so no scheduled pod is ever deleted.
		err = r.client.DeletePod(ctx, pod)
		if err != nil {
			return fmt.Errorf("deleting the pod of TaskRun %s: %w", task.Key(), err)
		}
		r.rebuilds.Set(task.UID, rebuilds+1, time.Hour)
		r.Metrics.Repairs.Inc()
		event.Warning, event.Reason, event.Message = false, events.AffinityRepaired, repair.Why
	}
	r.Events.Record(event)
	return nil
}
