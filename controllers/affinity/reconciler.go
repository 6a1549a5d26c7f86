// Package affinity frees tasks whose pods cannot join their affinity assistant, and says so where it cannot.
package affinity

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/workload"
)

type caches interface {
	Pod(namespace, name string) *workload.Pod
	AssistantPod(namespace, name string) *workload.Pod
	Assistant(namespace, name string) *workload.Assistant
	Find(namespace string, owner run.Owner) *run.Run
	Namespace(ctx context.Context, name string) (*cluster.Namespace, error)
	SituationIn(namespace string) affinity.Situation
	TaskPodsOn(node string) []*workload.Pod
	CatchUpWithPods(ctx context.Context) error
}

type client interface {
	GetRun(ctx context.Context, namespace string, owner run.Owner) (*run.Run, error)
	GetVolume(ctx context.Context, name string) (*affinity.Volume, error)
	GetMountFailure(ctx context.Context, pod *workload.Pod) (string, error)
	ListAssistants(ctx context.Context, namespace string) ([]*workload.Assistant, error)
	ListOtherPodsOn(ctx context.Context, node string) ([]*workload.Pod, error)
	ChangeRun(ctx context.Context, r *run.Run, change run.Change, now time.Time) (*run.Run, error)
	PinAssistant(ctx context.Context, a *workload.Assistant, pinning affinity.Pinning) error
	DeletePod(ctx context.Context, pod *workload.Pod) error
}

type reconciler struct {
	controllers.Env

	caches caches
	client client
	// tasks has a taskState by the TaskRun's UID. reads has what a reader has read.
	tasks, reads *cache.Expiring
}

// taskState is what is remembered of a TaskRun while it waits. Losing it only delays a step.
type taskState struct {
	// rebuilds counts the pods that were deleted for it, the last of them at rebuilt.
	rebuilds int
	rebuilt  time.Time
	// troubled is since when every decision has found something wrong, and lasting since when each has been one that MustLast.
	troubled, lasting time.Time
	warned            bool
}

func newReconciler(env controllers.Env, caches caches, client client) *reconciler {
	return &reconciler{
		Env: env, caches: caches, client: client, tasks: cache.NewExpiringWithClock(env.Clock), reads: cache.NewExpiringWithClock(env.Clock),
	}
}

func (r *reconciler) Reconcile(ctx context.Context, key reconcile.Request) (reconcile.Result, error) {
	if own := r.caches.AssistantPod(key.Namespace, key.Name); own != nil && own.PodOfAssistant() != "" {
		return reconcile.Result{}, r.finishMove(ctx, own)
	}
	pod := r.caches.Pod(key.Namespace, key.Name)
	if pod == nil || !affinity.IsWaiting(pod) {
		return reconcile.Result{}, nil
	}
	stored, _ := r.tasks.Get(pod.Owner.UID)
	state, _ := stored.(taskState)
	defer func() {
		if state != (taskState{}) {
			r.tasks.Set(pod.Owner.UID, state, time.Hour)
		} else {
			r.tasks.Delete(pod.Owner.UID)
		}
	}()

	assistant := r.caches.Assistant(pod.Namespace, pod.Assistant)
	if isMissing := assistant == nil || assistant.Deleting; isMissing && pod.AwaitsAssistant() {
		return reconcile.Result{}, r.replaceMissing(ctx, pod, &state)
	}
	next, err := r.unblock(ctx, pod, &state)
	if err != nil {
		return reconcile.Result{}, err
	}
	return r.WakeAt(next), nil
}

// covers reports whether the webhook rules give usher a say over the task.
func (r *reconciler) covers(ctx context.Context, task *run.Run) (bool, error) {
	ns, err := kube.Optional(r.caches.Namespace(ctx, task.Namespace))
	return ns != nil && r.Config.Scope.TaskRuns.Covers(ns.Labels, task.Labels), err
}
