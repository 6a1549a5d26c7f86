package concurrency

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/workload"
)

// Watch has changed called for each object that is there now, and after each later change.
type Watch[V any] func(changed func(old, current *V))

// Watches are the changes that can bear on a decision.
type Watches struct {
	Namespaces          Watch[cluster.Namespace]
	Runs                Watch[run.Run]
	Pods, AssistantPods Watch[workload.Pod]
	Definitions         Watch[definition.Definition]
	Requests            Watch[resolution.Request]
	Quotas              Watch[quota.Quota]
	// Controls gives the namespace of a control that has changed, which is empty for a cluster control.
	Controls func(edited func(namespace string))
	// Settings are Tekton's, and the default storage class.
	Settings func(changed func())
}

// Lead connects the watches to the work queue, which add puts a key in.
func (c *Controller) Lead(watches Watches, add func(key string)) {
	c.add = add
	watches.Namespaces(c.onNamespace)
	watches.Controls(c.onControl)
	watches.Settings(c.enqueueAll)
	watches.Definitions(c.onDefinition)
	watches.Runs(c.onRun)
	watches.Runs(c.announcer.board.Observe)
	watches.Pods(c.onPod)
	watches.AssistantPods(c.onAssistantPod)
	watches.Requests(c.onRequest)
	watches.Quotas(c.onQuota)
}

// FollowCreations is for a standby too, which must know the order of the PipelineRuns that were created before it took over.
// inOrder reports only what a watch has reported, and changes also what a list has.
func (c *Controller) FollowCreations(inOrder, changes Watch[run.Run]) {
	inOrder(func(old, current *run.Run) { c.intake.ObserveWatch(old, current, c.Clock.Now()) })
	changes(func(old, current *run.Run) {
		if old == nil {
			return
		}
		if current == nil || current.Finished() || current.UID != old.UID {
			c.intake.ObserveEnd(old)
		}
	})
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
	if old != nil && (current == nil || current.Finished() || current.UID != old.UID) {
		r.told.Forget(old.UID)
	}
	// The next pass must have the run's latest version, or a write would fail on that.
	r.intake.Touch(cmp.Or(current, old).Namespace)
	if old != nil && current != nil && !intake.AffectsSchedule(old, current) && !r.affectsSharing(old, current) {
		return
	}
	// A new leader is told of every stored run. The finished ones matter only through their tasks and pods.
	if old == nil && current.Finished() {
		r.intake.ObserveFinished(current, r.caches.Index())
		return
	}
	if namespace := cmp.Or(current, old).Namespace; bearsUshersMark(old) || bearsUshersMark(current) || r.isGoverned(namespace) {
		r.enqueue(namespace)
	}
}

func (r *reconciler) affectsSharing(old, current *run.Run) bool {
	return intake.AffectsSharing(old, current) && len(r.caches.Index().Sharing(current.Namespace, r.partitioner.Labels(current.Namespace))) > 0
}

func (r *reconciler) onPod(old, current *workload.Pod) {
	if old != nil && current != nil && !intake.PodAffectsSchedule(old, current) {
		return
	}
	if pod := cmp.Or(current, old); concurrency.HasGroupLabel(pod.Labels) || r.isGoverned(pod.Namespace) {
		r.enqueue(pod.Namespace)
	}
}

func (r *reconciler) onAssistantPod(old, current *workload.Pod) {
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
