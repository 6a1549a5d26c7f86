package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
)

// ControlCache caches what placing a run needs: the controls, Pipelines and Tasks.
type ControlCache struct {
	*ClusterCache
	*liveIndex

	Controls, ClusterControls *kube.Informer[Control]
	Pipelines, Tasks          *kube.Informer[run.Definition]

	liveReads namespaceLimiter
}

// NewControlCache prepares the caches, which Sources lists. With audit, its catalog has every control in Audit mode.
func NewControlCache(env *ClusterCache, audit bool) *ControlCache {
	g := &ControlCache{
		ClusterCache:    env,
		liveIndex:       newLiveIndex(clock.RealClock{}, audit),
		Controls:        kube.NewInformer(env.Client, Controls, "", nil),
		ClusterControls: kube.NewInformer(env.Client, ClusterControls, "", nil),
		Pipelines:       kube.NewInformer(env.Client, smallOnly(Pipelines), "", nil),
		Tasks:           kube.NewInformer(env.Client, smallOnly(Tasks), "", nil),
	}
	g.Controls.OnChange(g.observe)
	g.ClusterControls.OnChange(g.observe)
	return g
}

// maxCachedDefinition bounds what the caches keep of one Pipeline or Task: its labels, annotations and parameter defaults.
const maxCachedDefinition = 32 << 10

// tooLargeToCache stands for a definition that is read live whenever a run needs it.
var tooLargeToCache = &run.Definition{}

func smallOnly(definitions kube.Resource[run.Definition]) kube.Resource[run.Definition] {
	definitions.Read = func(data []byte) (*run.Definition, error) {
		definition, err := run.ReadDefinition(data)
		if err == nil && definition.Size() > maxCachedDefinition {
			return tooLargeToCache, nil
		}
		return definition, err
	}
	return definitions
}

// Stored returns the cached object of a control, or nil if that has been edited or deleted since.
func (g *ControlCache) Stored(c *concurrency.Control) *Control {
	store := g.Controls
	if c.Namespace == "" {
		store = g.ClusterControls
	}
	if stored := store.Get(c.Namespace, c.Name); stored != nil && isSameGeneration(stored.Control, c) {
		return stored
	}
	return nil
}

// Caches are the stores to start, besides the environment's.
func (g *ControlCache) Caches() []kube.Cache {
	return []kube.Cache{g.Controls, g.ClusterControls, g.Pipelines, g.Tasks}
}

// Facts gathers what the run's placement depends on, from the caches where they have it.
func (g *ControlCache) Facts(ctx context.Context, r *run.Run) (concurrency.Facts, error) {
	facts := concurrency.Facts{Tekton: g.Tekton()}
	ns, err := g.Namespace(ctx, r.Namespace)
	if err != nil {
		return facts, fmt.Errorf("reading namespace %s: %w", r.Namespace, err)
	}
	facts.NamespaceLabels = ns.Labels
	definitions := g.Pipelines
	if r.Kind == run.TaskRun {
		definitions = g.Tasks
	}
	if name := concurrency.LocalDefinition(r); name != "" {
		if facts.Definition = definitions.Get(r.Namespace, name); facts.Definition == nil || facts.Definition == tooLargeToCache {
			err = g.liveReads.do(ctx, r.Namespace, func() (err error) {
				facts.Definition, err = ReadDefinition(ctx, g.Client, r)
				return err
			})
		}
	}
	return facts, err
}

// Cached returns the controls and the facts for an arriving run, from the caches.
func (g *ControlCache) Cached(ctx context.Context, r *run.Run) (*concurrency.Index, concurrency.Facts, error) {
	index := g.Index()
	if !index.Covers(r.Namespace, r.Kind) {
		return index, concurrency.Facts{}, nil
	}
	facts, err := g.Facts(ctx, r)
	return index, facts, err
}

// Live is Cached for a strict namespace, where a control created a moment ago must hold.
func (g *ControlCache) Live(ctx context.Context, r *run.Run) (index *concurrency.Index, facts concurrency.Facts, err error) {
	err = g.liveReads.do(ctx, r.Namespace, func() (err error) {
		index, facts, err = g.readLive(ctx, r)
		return err
	})
	return index, facts, err
}

func (g *ControlCache) readLive(ctx context.Context, r *run.Run) (*concurrency.Index, concurrency.Facts, error) {
	index, err := g.readControls(ctx, r.Namespace)
	if err != nil {
		return nil, concurrency.Facts{}, err
	}
	facts := concurrency.Facts{Tekton: g.Tekton()}
	if !index.Covers(r.Namespace, r.Kind) {
		return index, facts, nil
	}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		facts.Definition, err = ReadDefinition(ctx, g.Client, r)
		return err
	})
	// Only cluster controls look at the namespace.
	if index.Covers("", r.Kind) {
		reads.Go(func() error {
			ns, err := Namespaces.Get(ctx, g.Client, "", r.Namespace)
			if err == nil {
				facts.NamespaceLabels = ns.Labels
			}
			return err
		})
	}
	err = reads.Wait()
	return index, facts, err
}

// readControls reads a namespace's controls and the cluster controls, live. One that only the cache has may be about to be created again.
func (g *ControlCache) readControls(ctx context.Context, namespace string) (*concurrency.Index, error) {
	var (
		cached      = g.Index()
		own, shared []*concurrency.Control
		reads       errgroup.Group
	)
	read := func(namespace string, into *[]*concurrency.Control) error {
		err := ControlsIn(namespace).Each(ctx, g.Client, namespace, func(live *Control, _ []byte) {
			if live == nil {
				return
			}
			// Requests in flight share the cache's copy, however many there are.
			if known := cached.ForLabel(namespace, live.Label()); known != nil && !known.Deleted && isSameGeneration(known, live.Control) {
				live.Control = known
			}
			*into = append(*into, live.Control)
		})
		return kube.IgnoreNotFound(err)
	}
	reads.Go(func() error { return read(namespace, &own) })
	reads.Go(func() error { return read("", &shared) })
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	controls, labels := slices.Concat(own, shared), sets.New[string]()
	for _, c := range controls {
		labels.Insert(c.Label())
	}
	for _, c := range cached.For(namespace) {
		if labels.Has(c.Label()) {
			continue
		}
		if tombstone := c.Tombstone(); tombstone != nil {
			controls = append(controls, tombstone)
		}
	}
	return concurrency.NewIndex(controls...), nil
}

// ReadDefinition reads the run's Pipeline or Task live. It is nil if the run has none in its namespace.
func ReadDefinition(ctx context.Context, c *kube.Client, r *run.Run) (*run.Definition, error) {
	name, definitions := concurrency.LocalDefinition(r), Pipelines
	if r.Kind == run.TaskRun {
		definitions = Tasks
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil //nolint:nilnil // No object can have such a name, which is Tekton's to report.
	}
	return kube.Optional(definitions.Get(ctx, c, r.Namespace, name))
}

// ReadFetched reads a ResolutionRequest for a Pipeline, live. Both results are empty while it is unfinished.
func ReadFetched(ctx context.Context, c *kube.Client, namespace, name string) (definition *run.Definition, failed bool, err error) {
	data, err := Requests.GetJSON(ctx, c, namespace, name)
	if err != nil {
		return nil, false, err
	}
	var request resolution.Request
	if err := json.Unmarshal(data, &request, run.JSONOptions); err != nil || request.Outcome() == run.Unfinished {
		return nil, false, err
	}
	if request.Outcome() == run.Succeeded {
		definition, _ = request.Definition() // Tekton will say what is wrong with it.
	}
	// Each held run keeps its own, and only the name is essential.
	if definition != nil && definition.Size() > maxCachedDefinition {
		definition = &run.Definition{Name: run.Digest(definition.Name)}
	}
	return definition, definition == nil, nil
}
