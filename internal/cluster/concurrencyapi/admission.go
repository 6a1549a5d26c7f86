package concurrencyapi

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
)

// Cached returns the controls and the facts for an arriving run, from the caches where they have them.
func (c *ControlCache) Cached(ctx context.Context, r *run.Run) (*concurrency.Index, concurrency.Facts, error) {
	index := c.Index()
	if !index.Covers(r.Namespace, r.Kind) {
		return index, concurrency.Facts{}, nil
	}
	ns, err := c.Namespace(ctx, r.Namespace)
	if err != nil {
		return nil, concurrency.Facts{}, fmt.Errorf("reading namespace %s: %w", r.Namespace, err)
	}
	local, err := c.LocalDefinition(ctx, r)
	return index, concurrency.Facts{NamespaceLabels: ns.Labels, Tekton: c.Tekton(), Definition: definition.OnArrival(r, local)}, err
}

// Live is Cached for a strict namespace, where a control created a moment ago must hold.
//
// If the caches hold the run already, that will do: the controller reads the controls live before it releases a run there.
func (c *ControlCache) Live(ctx context.Context, r *run.Run) (*concurrency.Index, concurrency.Facts, error) {
	index, facts, err := c.Cached(ctx, r)
	if err == nil && concurrency.Admit(r, facts, index, time.Time{}).Assignment.Governed() {
		return index, facts, nil
	}
	err = c.InTurn(ctx, r.Namespace, func() (err error) {
		index, facts, err = c.readLive(ctx, r)
		return err
	})
	return index, facts, err
}

func (c *ControlCache) readLive(ctx context.Context, r *run.Run) (*concurrency.Index, concurrency.Facts, error) {
	facts := concurrency.Facts{Tekton: c.Tekton()}
	live, err := ReadControls(ctx, c.Client, r.Namespace)
	if err = cmp.Or(err, live.ClusterErr); err != nil {
		return nil, facts, err
	}
	index := withTombstones(live.Compiled(), c.Index().For(r.Namespace))
	if !index.Covers(r.Namespace, r.Kind) {
		return index, facts, nil
	}
	// Only cluster controls look at the namespace.
	if index.Covers("", r.Kind) {
		ns, err := cluster.Namespaces.Get(ctx, c.Client, "", r.Namespace)
		if err != nil {
			return nil, facts, err
		}
		facts.NamespaceLabels = ns.Labels
	}
	local, err := Client{Client: cluster.Client{Kube: c.Client}}.LocalDefinition(ctx, r)
	facts.Definition = definition.OnArrival(r, local)
	return index, facts, err
}

// withTombstones adds the controls that only the cache has, since each may be about to be created again.
func withTombstones(live, cached []*concurrency.Control) *concurrency.Index {
	labels := sets.New[string]()
	for _, control := range live {
		labels.Insert(control.Label())
	}
	for _, control := range cached {
		if tombstone := control.Tombstone(); tombstone != nil && !labels.Has(control.Label()) {
			live = append(live, tombstone)
		}
	}
	return concurrency.NewIndex(live...)
}
