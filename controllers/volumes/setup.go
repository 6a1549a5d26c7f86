package volumes

import (
	"cmp"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

const (
	// workers spend most of a pass waiting for the caches, which they do together.
	workers = 16
	// coalesce gathers a burst of changes into one look at the namespace.
	coalesce = 500 * time.Millisecond
)

// Setup adds the reconciler.
func Setup(mgr manager.Manager, deps controllers.Deps) error {
	r := newReconciler(deps.Env, deps.Cache, volumeapi.Client{Client: deps.Client})
	r.remember(deps.Cache)
	return controllers.Register(mgr, "volumes", workers, r, func(queue controllers.Queue) { r.watch(deps.Cache, queue) })
}

// remember runs on a standby too, in case it takes over in the next minutes.
func (r *reconciler) remember(c *controllers.Cache) {
	c.Claims.OnCreate(r.memory.observeCreation)
	c.Claims.OnChange(func(_, current *volumes.Claim) {
		if current != nil {
			r.memory.observeUpdate(current)
		}
	})
	c.PipelineRuns.OnChange(func(old, current *run.Run) {
		if old == nil || !old.HasTemplate() {
			return
		}
		if current == nil || current.UID != old.UID {
			r.memory.bury(old)
		}
	})
}

func (r *reconciler) watch(c *controllers.Cache, queue controllers.Queue) {
	soon := func(namespace string) { queue.AddAfter(controllers.Key("", namespace), coalesce) }
	c.Claims.OnChange(func(old, current *volumes.Claim) {
		claim := cmp.Or(current, old)
		if current == nil {
			r.memory.gone(old)
		}
		if old == nil && len(claim.Owners) == 0 && volumes.MayBeFromTemplate(claim.Name) {
			queue.Add(controllers.Key("", claim.Namespace)) // Until it has an owner, deleting its run leaks it.
		} else {
			soon(claim.Namespace)
		}
	})
	c.OnRunChange(func(old, current *run.Run) {
		bringsTemplate := old == nil && current.HasTemplate()
		isOver := current == nil || current.Finished() || current.StuckCancelling()
		hasEnded := old != nil && isOver
		if bringsTemplate || hasEnded {
			soon(cmp.Or(current, old).Namespace)
		}
	})
	c.Pods.OnChange(func(old, current *workload.Pod) {
		if current == nil && len(old.Claims) > 0 {
			soon(old.Namespace)
		}
	})
	c.Assistants.OnChange(func(old, current *workload.Assistant) { soon(cmp.Or(current, old).Namespace) })
	c.Namespaces.OnChange(func(old, current *cluster.Namespace) { soon(cmp.Or(current, old).Name) })
}
