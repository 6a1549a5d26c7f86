package concurrencyapi

import (
	"context"

	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

// ControlCache caches what assigning a run to its groups needs: the controls, Pipelines and Tasks.
type ControlCache struct {
	*cluster.Cache
	*liveIndex

	Controls, ClusterControls *kube.Informer[Control]
	Pipelines, Tasks          *kube.Informer[definition.Definition]
}

// NewControlCache prepares the caches, which ControlInformers lists. With audit, its index has every control in Audit mode.
func NewControlCache(env *cluster.Cache, audit bool) *ControlCache {
	c := &ControlCache{
		Cache:           env,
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

func smallOnly(definitions kube.Resource[definition.Definition]) kube.Resource[definition.Definition] {
	definitions.Read = func(manifest []byte) (*definition.Definition, error) {
		d, err := definition.Read(manifest)
		if err != nil {
			return nil, err
		}
		return d.ForCache(), nil
	}
	return definitions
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

// CachedDefinition returns the run's local Pipeline or Task, or nil. A large one is a stub.
func (c *ControlCache) CachedDefinition(r *run.Run) *definition.Definition {
	name := definition.LocalName(r)
	switch {
	case name == "":
		return nil
	case r.Kind == run.TaskRun:
		return c.Tasks.Get(r.Namespace, name)
	default:
		return c.Pipelines.Get(r.Namespace, name)
	}
}

// LocalDefinition is CachedDefinition that reads from the API server what the cache lacks, or has only a stub of.
func (c *ControlCache) LocalDefinition(ctx context.Context, r *run.Run) (d *definition.Definition, err error) {
	if d = c.CachedDefinition(r); definition.LocalName(r) == "" || d != nil && !d.IsStub() {
		return d, nil
	}
	err = c.InTurn(ctx, r.Namespace, func() (err error) {
		d, err = Client{Client: cluster.Client{Kube: c.Client}}.LocalDefinition(ctx, r)
		return err
	})
	return d, err
}

// GetPipeline reads a run's Pipeline whole. It is nil if the run has none in its namespace.
func (c *ControlCache) GetPipeline(ctx context.Context, r *run.Run) (pipeline []byte, err error) {
	if name := definition.LocalName(r); cluster.IsObjectName(name) {
		err = c.InTurn(ctx, r.Namespace, func() (err error) {
			pipeline, err = kube.Optional(Pipelines.GetJSON(ctx, c.Client, r.Namespace, name))
			return err
		})
	}
	return pipeline, err
}
