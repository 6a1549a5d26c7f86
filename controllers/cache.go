package controllers

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/affinityapi"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

// Cache is all of the controller's informers. Each concern starts those that it needs.
type Cache struct {
	*concurrencyapi.ControlCache
	*cluster.RunCache

	Assistants     *kube.Informer[workload.Assistant]
	AssistantPods  *kube.Informer[workload.Pod]
	Nodes          *kube.Informer[affinity.Node]
	Claims         *kube.Informer[volumes.Claim]
	Quotas         *kube.Informer[quota.Quota]
	StorageClasses *kube.Informer[concurrencyapi.StorageClass]
	// Requests stays empty while the cluster serves none.
	Requests *kube.Informer[resolution.Request]
}

// NewCache prepares the informers. With audit, its index has every control in Audit mode.
func NewCache(c *kube.Client, tektonNamespace string, audit bool) *Cache {
	return &Cache{
		ControlCache:   concurrencyapi.NewControlCache(cluster.NewCache(c, tektonNamespace), audit),
		RunCache:       cluster.NewAbridgedRunCache(c),
		Assistants:     kube.NewInformer(c, cluster.Assistants, "", nil),
		AssistantPods:  kube.NewInformer(c, cluster.AssistantPods, "", nil),
		Nodes:          kube.NewInformer(c, affinityapi.Nodes, "", nil),
		Claims:         kube.NewInformer(c, volumeapi.Claims, "", nil),
		Quotas:         kube.NewInformer(c, concurrencyapi.Quotas, "", nil),
		StorageClasses: kube.NewInformer(c, concurrencyapi.StorageClasses, "", nil),
		Requests:       kube.NewInformer(c, resolutionapi.Requests, "", (*resolution.Request).NeedsALook),
	}
}

// WaitForSchedulingCaches returns once the informers follow the cluster without which a slot could be given away twice.
// An old view of the quotas, the requests or the assistants can only delay the runs that wait for those,
// or start one as plain Tekton would.
func (c *Cache) WaitForSchedulingCaches(ctx context.Context) error {
	work := []kube.Cache{c.PipelineRuns, c.TaskRuns, c.Pods}
	return kube.WaitForCacheSync(ctx, slices.Concat(c.ClusterInformers(), c.ControlInformers(), work)...)
}

// WaitForVolumeCaches returns once the informers follow the cluster that the deletion of a claim rests on.
func (c *Cache) WaitForVolumeCaches(ctx context.Context) error {
	return kube.WaitForCacheSync(ctx, append(c.ClusterInformers(), c.PipelineRuns, c.TaskRuns, c.Pods, c.Assistants, c.Claims)...)
}

// Informers are all of them, whether or not they have been started.
func (c *Cache) Informers() []kube.Cache {
	return slices.Concat(c.ClusterInformers(), c.ControlInformers(), []kube.Cache{
		c.PipelineRuns, c.TaskRuns, c.Pods, c.Assistants, c.AssistantPods, c.Nodes, c.Claims, c.Quotas, c.StorageClasses, c.Requests,
	})
}

// CatchUpWithRuns returns once the cache has every run that was stored before the call.
func (c *Cache) CatchUpWithRuns(ctx context.Context) error {
	return kube.CatchUp(ctx, c.PipelineRuns, c.TaskRuns)
}

// CachedNamespace returns a namespace, or nil.
func (c *Cache) CachedNamespace(name string) *cluster.Namespace { return c.Namespaces.Get("", name) }

// Pod returns an unfinished task pod, or nil.
func (c *Cache) Pod(namespace, name string) *workload.Pod {
	return c.Pods.Get(namespace, name)
}

// Assistant returns an affinity assistant, or nil.
func (c *Cache) Assistant(namespace, name string) *workload.Assistant {
	return c.Assistants.Get(namespace, name)
}

// Request returns a ResolutionRequest, or nil.
func (c *Cache) Request(namespace, name string) *resolution.Request {
	return c.Requests.Get(namespace, name)
}

// RequestsIn returns all of a namespace's ResolutionRequests.
func (c *Cache) RequestsIn(namespace string) []*resolution.Request {
	return c.Requests.In(namespace)
}

// RequestsThatNeedALook returns those of a namespace, or of all if it is empty.
func (c *Cache) RequestsThatNeedALook(namespace string) []*resolution.Request {
	if namespace == "" {
		return c.Requests.Active()
	}
	return c.Requests.ActiveIn(namespace)
}

// StalledFetches is resolution.StalledFetches for a namespace.
func (c *Cache) StalledFetches(namespace string) map[types.UID]time.Time {
	return resolution.StalledFetches(c.Requests.In(namespace))
}

// VolumesIn returns the objects that bear on a namespace's claims. Of the pods, those are only the tasks'.
// It leaves out the runs where there is no assistant and no claim that could be from a template.
func (c *Cache) VolumesIn(namespace string) volumes.Namespace {
	objects := volumes.Namespace{Claims: c.Claims.In(namespace), Assistants: c.Assistants.In(namespace)}
	if objects.NeedsALook() {
		objects.Runs = append(c.PipelineRuns.In(namespace), c.TaskRuns.In(namespace)...)
		objects.Pods = c.Pods.In(namespace)
	}
	return objects
}

// SituationIn returns what the caches know of a namespace's waiting tasks.
func (c *Cache) SituationIn(namespace string) affinity.Situation {
	tasks := c.Pods.In(namespace)
	s := affinity.Situation{
		Nodes: c.Nodes.All(), Pods: slices.Concat(tasks, c.AssistantPods.In(namespace)),
		Assistants: c.Assistants.In(namespace), Claims: c.Claims.In(namespace),
		Abandoned: sets.New[types.UID](), HasSlot: sets.New[types.UID](), AtGate: sets.New[string](), HasHeldTask: sets.New[string](),
	}
	for _, pod := range tasks {
		switch task := c.Find(namespace, pod.Owner); {
		case pod.AbandonedBy(task):
			s.Abandoned.Insert(pod.UID)
		case task != nil && task.Released():
			s.HasSlot.Insert(pod.UID)
		}
	}
	for _, a := range s.Assistants {
		if owner := c.Find(namespace, a.Owner); owner != nil && owner.Held() {
			s.AtGate.Insert(a.Name)
		}
	}
	for _, task := range c.TaskRuns.ActiveIn(namespace) {
		if name := task.Annotations[v1alpha1.AnnotationAssistant]; name != "" && task.Held() {
			s.HasHeldTask.Insert(name)
		}
	}
	return s
}

// AssistantPod returns the unfinished pod of an affinity assistant, or nil.
func (c *Cache) AssistantPod(namespace, name string) *workload.Pod {
	return c.AssistantPods.Get(namespace, name)
}

// AssistantPodsIn returns the unfinished pods of a namespace's affinity assistants.
func (c *Cache) AssistantPodsIn(namespace string) []*workload.Pod {
	return c.AssistantPods.In(namespace)
}

// CatchUpWithPods returns once SituationIn has every pod, assistant and claim that was stored before the call.
func (c *Cache) CatchUpWithPods(ctx context.Context) error {
	return kube.CatchUp(ctx, c.Pods, c.AssistantPods, c.Assistants, c.Claims)
}

// TaskPodsOn returns the unfinished task pods of a node.
func (c *Cache) TaskPodsOn(node string) []*workload.Pod {
	return slices.DeleteFunc(c.Pods.All(), func(pod *workload.Pod) bool { return pod.Node != node })
}

// QuotasIn returns a namespace's ResourceQuotas.
func (c *Cache) QuotasIn(namespace string) []*quota.Quota { return c.Quotas.In(namespace) }

// DefaultStorageClass is empty if the cluster has none.
func (c *Cache) DefaultStorageClass() string {
	return concurrencyapi.DefaultClass(c.StorageClasses.All())
}
