package cluster

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

// ControllerCache is all of the controller's informers. Each concern starts those that it needs.
type ControllerCache struct {
	*ControlCache
	*RunCache

	Assistants     *kube.Informer[workload.Assistant]
	AssistantPods  *kube.Informer[workload.Pod]
	Nodes          *kube.Informer[affinity.Node]
	Claims         *kube.Informer[volumes.Claim]
	Quotas         *kube.Informer[quota.Quota]
	StorageClasses *kube.Informer[StorageClass]
	// Requests stays empty while the cluster serves none.
	Requests *kube.Informer[resolution.Request]
}

// NewControllerCache prepares the informers. With audit, its index has every control in Audit mode.
func NewControllerCache(c *kube.Client, tektonNamespace string, audit bool) *ControllerCache {
	return &ControllerCache{
		ControlCache:   NewControlCache(NewClusterCache(c, tektonNamespace), audit),
		RunCache:       newRunCache(c, "", abridged(PipelineRuns), abridged(TaskRuns)),
		Assistants:     kube.NewInformer(c, Assistants, "", nil),
		AssistantPods:  kube.NewInformer(c, AssistantPods, "", nil),
		Nodes:          kube.NewInformer(c, Nodes, "", nil),
		Claims:         kube.NewInformer(c, Claims, "", nil),
		Quotas:         kube.NewInformer(c, Quotas, "", nil),
		StorageClasses: kube.NewInformer(c, StorageClasses, "", nil),
		Requests:       kube.NewInformer(c, Requests, "", (*resolution.Request).NeedsALook),
	}
}

// WaitForSchedulingCaches returns once the informers follow the cluster without which a slot could be given away twice.
// An old view of the quotas, the requests or the assistants can only delay the runs that wait for those,
// or start one as plain Tekton would.
func (c *ControllerCache) WaitForSchedulingCaches(ctx context.Context) error {
	return kube.WaitForCacheSync(ctx, c.Namespaces, c.info, c.flags, c.PipelineRuns, c.TaskRuns, c.Pods,
		c.Controls, c.ClusterControls, c.Pipelines, c.Tasks)
}

// WaitForVolumeCaches returns once the informers follow the cluster that the deletion of a claim rests on.
func (c *ControllerCache) WaitForVolumeCaches(ctx context.Context) error {
	return kube.WaitForCacheSync(ctx, c.Namespaces, c.info, c.flags, c.ownFlags, c.PipelineRuns, c.TaskRuns, c.Pods, c.Assistants, c.Claims)
}

// Informers are all of them, whether or not they have been started.
func (c *ControllerCache) Informers() []kube.Cache {
	return slices.Concat(c.ClusterInformers(), c.ControlInformers(), []kube.Cache{
		c.PipelineRuns, c.TaskRuns, c.Pods, c.Assistants, c.AssistantPods, c.Nodes, c.Claims, c.Quotas, c.StorageClasses, c.Requests,
	})
}

// CatchUpWithRuns returns once the cache has every run that was stored before the call.
func (c *ControllerCache) CatchUpWithRuns(ctx context.Context) error {
	return kube.CatchUp(ctx, c.PipelineRuns, c.TaskRuns)
}

// CachedNamespace returns a namespace, or nil.
func (c *ControllerCache) CachedNamespace(name string) *Namespace { return c.Namespaces.Get("", name) }

// Pod returns an unfinished task pod, or nil.
func (c *ControllerCache) Pod(namespace, name string) *workload.Pod {
	return c.Pods.Get(namespace, name)
}

// Assistant returns an affinity assistant, or nil.
func (c *ControllerCache) Assistant(namespace, name string) *workload.Assistant {
	return c.Assistants.Get(namespace, name)
}

// Request returns a ResolutionRequest, or nil.
func (c *ControllerCache) Request(namespace, name string) *resolution.Request {
	return c.Requests.Get(namespace, name)
}

// RequestsIn returns all of a namespace's ResolutionRequests.
func (c *ControllerCache) RequestsIn(namespace string) []*resolution.Request {
	return c.Requests.In(namespace)
}

// RequestsThatNeedALook returns those of a namespace, or of all if it is empty.
func (c *ControllerCache) RequestsThatNeedALook(namespace string) []*resolution.Request {
	if namespace == "" {
		return c.Requests.Active()
	}
	return c.Requests.ActiveIn(namespace)
}

// StalledFetches is resolution.StalledFetches for a namespace.
func (c *ControllerCache) StalledFetches(namespace string) map[types.UID]time.Time {
	return resolution.StalledFetches(c.Requests.In(namespace))
}

// VolumesIn returns the objects that bear on a namespace's claims. Of the pods, those are only the tasks'.
// It leaves out the runs where there is no assistant and no claim that could be from a template.
func (c *ControllerCache) VolumesIn(namespace string) volumes.Namespace {
	objects := volumes.Namespace{Claims: c.Claims.In(namespace), Assistants: c.Assistants.In(namespace)}
	if objects.NeedsALook() {
		objects.Runs = append(c.PipelineRuns.In(namespace), c.TaskRuns.In(namespace)...)
		objects.Pods = c.Pods.In(namespace)
	}
	return objects
}
