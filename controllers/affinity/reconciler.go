// Package affinity frees tasks whose pods wait for an affinity assistant that does not exist.
package affinity

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

type reconciler struct {
	controllers.Deps

	assistants *kube.Informer[run.Assistant]
	rebuilds   *cache.Expiring
}

// Setup adds the reconciler, whose keys are pods.
func Setup(mgr manager.Manager, deps controllers.Deps, assistants *kube.Informer[run.Assistant]) error {
	r := &reconciler{Deps: deps, assistants: assistants, rebuilds: cache.NewExpiring()}
	return controllers.Register(mgr, "affinity", 2, r, r.watch)
}

func (r *reconciler) watch(queue controllers.Queue) {
	check := func(pods ...*run.Pod) {
		for _, pod := range pods {
			if pod != nil && pod.AwaitsAssistant() {
				queue.AddAfter(controllers.Key(pod.Namespace, pod.Name), settle)
			}
		}
	}
	r.Pods.OnChange(func(_, pod *run.Pod) { check(pod) })
	r.assistants.OnChange(func(old, current *run.Assistant) {
		if old != nil && (current == nil || current.Deleting) {
			check(r.Pods.In(old.Namespace)...)
		}
	})
	r.Namespaces.OnChange(func(old, current *cluster.Namespace) {
		if old != nil && current != nil {
			check(r.Pods.In(current.Name)...)
		}
	})
}

func (r *reconciler) Reconcile(ctx context.Context, key reconcile.Request) (reconcile.Result, error) {
	pod := r.Pods.Get(key.Namespace, key.Name)
	if pod == nil || !pod.AwaitsAssistant() || pod.Owner.Kind != run.TaskRun {
		return reconcile.Result{}, nil
	}
	if a := r.assistants.Get(pod.Namespace, pod.Assistant); a != nil && !a.Deleting {
		return reconcile.Result{}, nil
	}
	task, err := kube.Optional(cluster.TaskRuns.Get(ctx, r.Client, pod.Namespace, pod.Owner.Name))
	if task == nil {
		return reconcile.Result{}, err
	}
	if inScope, err := r.InScope(ctx, task); !inScope {
		return reconcile.Result{}, err
	}
	assistants, err := cluster.Assistants.List(ctx, r.Client, pod.Namespace)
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
		event.Reason, event.Message = "WouldRepairAffinity", repair.Why
	case rebuilds >= maxRebuilds:
		event.Reason, event.Message = "AffinityNotRepaired", fmt.Sprintf("each new pod waits for %s again: look for it in the pod template", pod.Assistant)
	default:
		if _, err := cluster.TaskRuns.Patch(ctx, r.Client, task.Namespace, task.Name, repair.Change.Conditional(task)); err != nil {
			return fmt.Errorf("correcting TaskRun %s: %w", task.Key(), err)
		}
		// Being scheduled changes the resource version, so no scheduled pod is ever deleted.
		err := cluster.TaskPods.Delete(ctx, r.Client, pod.Namespace, pod.Name, metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion})
		if err != nil {
			return fmt.Errorf("deleting the pod of TaskRun %s: %w", task.Key(), err)
		}
		r.rebuilds.Set(task.UID, rebuilds+1, time.Hour)
		r.Metrics.Repairs.Inc()
		event.Warning, event.Reason, event.Message = false, "AffinityRepaired", repair.Why
	}
	r.Events.Record(event)
	return nil
}
