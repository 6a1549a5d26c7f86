package affinity

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/affinityapi"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/workload"
)

const (
	// workers spend most of a move waiting for the caches, which they do together.
	workers = 8
	// settle spares most pods a look: by then they are scheduled, or their assistant is in the cache.
	settle = time.Second
)

// Setup adds the reconciler, whose keys are the pods of tasks and of assistants.
func Setup(mgr manager.Manager, deps controllers.Deps) error {
	r := newReconciler(deps.Env, deps.Cache, affinityapi.Client{Client: deps.Client})
	return controllers.Register(mgr, "affinity", workers, r, func(queue controllers.Queue) { watch(deps.Cache, queue) })
}

func watch(c *controllers.Cache, queue controllers.Queue) {
	check := func(pods ...*workload.Pod) {
		for _, pod := range pods {
			if affinity.IsWaiting(pod) {
				queue.AddAfter(controllers.Key(pod.Namespace, pod.Name), settle)
			}
		}
	}
	// checkSharers checks the pods that have this assistant, or one of these claims.
	checkSharers := func(namespace, assistant string, claims []string) {
		isShared := func(claim string) bool { return slices.Contains(claims, claim) }
		for _, pod := range c.PodsIn(namespace) {
			if hasAssistant := assistant != "" && assistant == pod.AnyAssistant(); hasAssistant || slices.ContainsFunc(pod.Claims, isShared) {
				check(pod)
			}
		}
	}
	c.Pods.OnChange(func(old, current *workload.Pod) {
		switch {
		case current != nil:
			check(current)
		case old.AnyAssistant() != "" || len(old.Claims) > 0:
			checkSharers(old.Namespace, old.AnyAssistant(), old.Claims)
		}
	})
	c.AssistantPods.OnChange(func(old, current *workload.Pod) {
		pod := cmp.Or(current, old)
		queue.Add(controllers.Key(pod.Namespace, pod.Name))
		checkSharers(pod.Namespace, pod.PodOfAssistant(), pod.Claims)
	})
	c.Assistants.OnChange(func(old, current *workload.Assistant) {
		a := cmp.Or(current, old)
		if current == nil && old.Isolates {
			check(c.PodsIn(a.Namespace)...) // Its node is free for another.
		}
		queue.Add(controllers.Key(a.Namespace, tekton.AssistantPodName(a.Name)))
		checkSharers(a.Namespace, a.Name, a.Claims)
	})
	c.Nodes.OnChange(func(old, current *affinity.Node) {
		if !equality.Semantic.DeepEqual(old, current) {
			check(c.Pods.All()...)
		}
	})
	c.Namespaces.OnChange(func(old, current *cluster.Namespace) {
		if old != nil && current != nil {
			check(c.PodsIn(current.Name)...)
		}
	})
}
