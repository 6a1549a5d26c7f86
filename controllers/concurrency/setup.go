package concurrency

import (
	"cmp"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// Setup adds the reconciler, the reporter of statuses and gauges, and the announcer of waits.
func Setup(mgr manager.Manager, deps controllers.Deps) error {
	r := newReconciler(deps.Env, deps.Cache, cluster.DefinitionClient{Client: deps.Client, Tekton: deps.Cache.Tekton})
	r.remember(deps.Cache)
	announcer := newAnnouncer(deps.Env, deps.Cache.Find, deps.Client, &r.reports)
	reporter := &reporter{Env: deps.Env, controls: deps.Cache, client: deps.Client, namespaces: &r.partitioner, reports: &r.reports}
	watched := controllers.NewWatchdog("concurrency", r, deps.Clock)
	err := cmp.Or(mgr.Add(announcer), mgr.Add(reporter), mgr.Add(watched))
	if err != nil {
		return err
	}
	// One worker, since two could take the same namespace just as it moves between partitions. It never waits for a write.
	return controllers.Register(mgr, "concurrency", 1, watched, func(queue controllers.Queue) {
		r.add = func(key string) { queue.Add(controllers.Key("", key)) }
		r.watch(deps.Cache)
		deps.Cache.OnRunChange(announcer.board.Observe)
	})
}

// remember runs on a standby too, which must know the order of the runs that were created before it took over.
func (r *reconciler) remember(c *cluster.ControllerCache) {
	c.PipelineRuns.OnWatch(func(old, current *run.Run) { r.cache.ObserveWatch(old, current, r.Clock.Now()) })
	c.PipelineRuns.OnChange(func(old, current *run.Run) {
		if old == nil {
			return
		}
		if current == nil || current.Finished() || current.UID != old.UID {
			r.cache.ObserveEnd(old)
		}
	})
}

func (r *reconciler) watch(c *cluster.ControllerCache) {
	c.Namespaces.OnChange(r.onNamespace)
	c.OnEdit(r.onControl)
	c.OnTektonChange(r.enqueueAll)
	c.Pipelines.OnChange(r.onDefinition)
	c.Tasks.OnChange(r.onDefinition)
	c.OnRunChange(r.onRun)
	c.Pods.OnChange(r.onPod)
	c.AssistantPods.OnChange(r.onAssistantPod)
	c.Requests.OnChange(r.onRequest)
	c.Quotas.OnChange(r.onQuota)
	c.StorageClasses.OnChange(func(_, _ *cluster.StorageClass) { r.enqueueAll() })
}

func (r *reconciler) enqueueAll() {
	for _, namespace := range r.partitioner.Names() {
		r.enqueue(namespace)
	}
}

func (r *reconciler) onNamespace(old, current *cluster.Namespace) {
	switch {
	case current == nil:
		r.partitioner.SetNamespace(old.Name, nil)
		r.add(old.Name) // Under its own key, so that what is remembered of it is dropped.
	case old == nil || !maps.Equal(old.Labels, current.Labels):
		r.partitioner.SetNamespace(current.Name, current.Labels)
		r.enqueue(current.Name)
	}
}

func (r *reconciler) onControl(namespace string) {
	if namespace == "" {
		r.enqueueAll()
	} else {
		r.enqueue(namespace)
	}
}

func (r *reconciler) onDefinition(old, current *definition.Definition) {
	if namespace := cmp.Or(current, old).Namespace; r.isGoverned(namespace) {
		r.enqueue(namespace)
	}
}

func (r *reconciler) onRun(old, current *run.Run) {
	r.forgetDefinition(old, current)
	if old != nil && current != nil && !scheduler.AffectsSchedule(old, current) {
		return
	}
	// A new leader is told of every stored run. The finished ones matter only through their tasks and pods.
	if old == nil && current.Finished() {
		return
	}
	if namespace := cmp.Or(current, old).Namespace; bearsUshersMark(old) || bearsUshersMark(current) || r.isGoverned(namespace) {
		r.enqueue(namespace)
	}
}

func (r *reconciler) onPod(old, current *run.Pod) {
	if old != nil && current != nil && !scheduler.PodAffectsSchedule(old, current) {
		return
	}
	if pod := cmp.Or(current, old); concurrency.HasGroupLabel(pod.Labels) || r.isGoverned(pod.Namespace) {
		r.enqueue(pod.Namespace)
	}
}

func (r *reconciler) onAssistantPod(old, current *run.Pod) {
	if namespace := cmp.Or(current, old).Namespace; r.caches.Index().Governs(namespace, r.partitioner.Labels(namespace), run.TaskRun) {
		r.enqueue(namespace)
	}
}

func (r *reconciler) onRequest(old, current *resolution.Request) {
	request := cmp.Or(current, old)
	// That time also changes when the request fails for the first time, and when it has its data.
	hasMoved := old == nil || current == nil || old.Outcome() != current.Outcome() || !old.StallsAt().Equal(current.StallsAt())
	if hasMoved && r.isGoverned(request.Namespace) {
		r.enqueue(request.Namespace)
	}
}

func (r *reconciler) onQuota(old, current *quota.Quota) {
	namespace := cmp.Or(current, old).Namespace
	if r.isGoverned(namespace) &&
		slices.ContainsFunc(r.caches.Index().For(namespace), func(c *concurrency.Control) bool { return c.WaitsForQuota }) {
		r.enqueue(namespace)
	}
}

// isGoverned reports whether any control covers the namespace. If one comes to, that event asks for a pass itself.
func (r *reconciler) isGoverned(namespace string) bool {
	index, labels := r.caches.Index(), r.partitioner.Labels(namespace)
	return index.Governs(namespace, labels, run.PipelineRun) || index.Governs(namespace, labels, run.TaskRun) ||
		index.MayGate(namespace, labels)
}

// bearsUshersMark is true of a run that usher must see to even after its control has gone.
func bearsUshersMark(r *run.Run) bool {
	if r == nil {
		return false
	}
	return r.Held() || r.GateIsClosed() || r.Cancelling() ||
		r.Annotations[v1alpha1.AnnotationCancelledBy] != "" || concurrency.HasGroupLabel(r.Labels)
}
