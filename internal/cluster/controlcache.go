package cluster

import (
	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

// ControlCache caches what assigning a run to its groups needs: the controls, Pipelines and Tasks.
type ControlCache struct {
	*ClusterCache
	*liveIndex

	Controls, ClusterControls *kube.Informer[Control]
	Pipelines, Tasks          *kube.Informer[run.Definition]

	liveReads namespaceLimiter
}

// NewControlCache prepares the caches, which ControlInformers lists. With audit, its index has every control in Audit mode.
func NewControlCache(env *ClusterCache, audit bool) *ControlCache {
	c := &ControlCache{
		ClusterCache:    env,
		liveIndex:       newLiveIndex(clock.RealClock{}, audit),
		Controls:        kube.NewInformer(env.Client, Controls, "", nil),
		ClusterControls: kube.NewInformer(env.Client, ClusterControls, "", nil),
		Pipelines:       kube.NewInformer(env.Client, smallOnly(Pipelines), "", nil),
		Tasks:           kube.NewInformer(env.Client, smallOnly(Tasks), "", nil),
	}
	c.Controls.OnChange(c.observe)
	c.ClusterControls.OnChange(c.observe)
	return c
}

// maxCachedDefinition bounds what the caches keep of one Pipeline or Task: its labels, annotations and parameter defaults.
const maxCachedDefinition = 32 << 10

func smallOnly(definitions kube.Resource[run.Definition]) kube.Resource[run.Definition] {
	definitions.Read = func(data []byte) (*run.Definition, error) {
		definition, err := run.ReadDefinition(data)
		return omitIfLarge(definition), err
	}
	return definitions
}

func omitIfLarge(definition *run.Definition) *run.Definition {
	if definition != nil && definition.Size() > maxCachedDefinition {
		return &run.Definition{Namespace: definition.Namespace, Omitted: true}
	}
	return definition
}

// Stored returns the cached object of a control, or nil if that has been edited or deleted since.
func (c *ControlCache) Stored(control *concurrency.Control) *Control {
	informer := c.Controls
	if control.Namespace == "" {
		informer = c.ClusterControls
	}
	if stored := informer.Get(control.Namespace, control.Name); stored != nil && isSameGeneration(stored.Control, control) {
		return stored
	}
	return nil
}

// ControlInformers are those to start, besides the ClusterInformers.
func (c *ControlCache) ControlInformers() []kube.Cache {
	return []kube.Cache{c.Controls, c.ClusterControls, c.Pipelines, c.Tasks}
}

// Definition returns the run's Pipeline or Task from the cache, or nil. A large one is Omitted.
func (c *ControlCache) Definition(r *run.Run) *run.Definition {
	name := concurrency.LocalDefinition(r)
	switch {
	case name == "":
		return nil
	case r.Kind == run.TaskRun:
		return c.Tasks.Get(r.Namespace, name)
	default:
		return c.Pipelines.Get(r.Namespace, name)
	}
}
