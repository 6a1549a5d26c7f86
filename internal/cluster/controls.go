package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
)

// Governance caches what placing a run needs: the controls, Pipelines and Tasks.
type Governance struct {
	*Environment

	Controls, ClusterControls *Store[Control]
	Pipelines, Tasks          *Store[run.Definition]

	edits    atomic.Int64
	current  atomic.Pointer[edition]
	building sync.Mutex
}

// edition is the catalog as it was after some number of edits.
type edition struct {
	edits   int64
	catalog *concurrency.Catalog
}

// NewGovernance prepares the caches, which Sources lists.
func NewGovernance(env *Environment) *Governance {
	g := &Governance{
		Environment:     env,
		Controls:        NewStore(env.Client, Controls, "", nil),
		ClusterControls: NewStore(env.Client, ClusterControls, "", nil),
		Pipelines:       NewStore(env.Client, Pipelines, "", nil),
		Tasks:           NewStore(env.Client, Tasks, "", nil),
	}
	g.OnEdit(func() {})
	return g
}

// OnEdit calls edited after a control is created, edited or deleted, once Catalog shows that.
func (g *Governance) OnEdit(edited func()) {
	changed := func(old, current *Control) {
		if old == nil || current == nil || old.UID != current.UID || old.Generation != current.Generation {
			g.edits.Add(1)
			edited()
		}
	}
	g.Controls.OnChange(changed)
	g.ClusterControls.OnChange(changed)
}

// Stored returns the cached object of a control, or nil if that has been edited or deleted since.
func (g *Governance) Stored(c *concurrency.Control) *Control {
	store := g.Controls
	if c.Namespace == "" {
		store = g.ClusterControls
	}
	if stored := store.Get(c.Namespace, c.Name); stored != nil && stored.UID == c.UID && stored.Generation == c.Generation {
		return stored
	}
	return nil
}

// Sources are the stores to start, besides the environment's.
func (g *Governance) Sources() []Source {
	return []Source{g.Controls, g.ClusterControls, g.Pipelines, g.Tasks}
}

// Catalog returns the current controls. It is the same pointer until one is edited.
func (g *Governance) Catalog() *concurrency.Catalog {
	if e := g.current.Load(); e != nil && e.edits == g.edits.Load() {
		return e.catalog
	}
	g.building.Lock()
	defer g.building.Unlock()
	edits, last := g.edits.Load(), g.current.Load()
	if last != nil && last.edits == edits {
		return last.catalog
	}
	// A generation that is already compiled keeps the time at which it was first seen.
	known := map[types.UID]*concurrency.Control{}
	if last != nil {
		for _, c := range last.catalog.All() {
			known[c.UID] = c
		}
	}
	controls := compiled(g.Controls.All(), g.ClusterControls.All())
	for i, c := range controls {
		if old := known[c.UID]; old != nil && old.Generation == c.Generation {
			controls[i] = old
		}
	}
	catalog := concurrency.NewCatalog(controls...)
	g.current.Store(&edition{edits, catalog})
	return catalog
}

func compiled(lists ...[]*Control) []*concurrency.Control {
	var controls []*concurrency.Control
	for _, c := range slices.Concat(lists...) {
		controls = append(controls, c.Control)
	}
	return controls
}

// Facts gathers what the run's placement depends on, from the caches where they have it.
func (g *Governance) Facts(ctx context.Context, r *run.Run) (concurrency.Facts, error) {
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
		if facts.Definition = definitions.Get(r.Namespace, name); facts.Definition == nil {
			facts.Definition, err = ReadDefinition(ctx, g.Client, r)
		}
	}
	return facts, err
}

// Cached returns the controls and the facts for an arriving run, from the caches.
func (g *Governance) Cached(ctx context.Context, r *run.Run) (*concurrency.Catalog, concurrency.Facts, error) {
	catalog := g.Catalog()
	if !catalog.Covers(r.Namespace, r.Kind) {
		return catalog, concurrency.Facts{}, nil
	}
	facts, err := g.Facts(ctx, r)
	return catalog, facts, err
}

// Live is Cached for a strict namespace, where a control created a moment ago must hold.
func (g *Governance) Live(ctx context.Context, r *run.Run) (*concurrency.Catalog, concurrency.Facts, error) {
	controls, err := readControls(ctx, g.Client, r.Namespace)
	if err != nil {
		return nil, concurrency.Facts{}, err
	}
	catalog, facts := concurrency.NewCatalog(controls...), concurrency.Facts{Tekton: g.Tekton()}
	if !catalog.Covers(r.Namespace, r.Kind) {
		return catalog, facts, nil
	}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		facts.Definition, err = ReadDefinition(ctx, g.Client, r)
		return err
	})
	// Only cluster controls look at the namespace.
	if catalog.Covers("", r.Kind) {
		reads.Go(func() error {
			ns, err := Namespaces.Get(ctx, g.Client, "", r.Namespace)
			if err == nil {
				facts.NamespaceLabels = ns.Labels
			}
			return err
		})
	}
	err = reads.Wait()
	return catalog, facts, err
}

// readControls reads a namespace's controls and the cluster controls, live.
func readControls(ctx context.Context, c *Client, namespace string) ([]*concurrency.Control, error) {
	var (
		own, shared []*Control
		reads       errgroup.Group
	)
	reads.Go(func() (err error) {
		own, err = Optional(Controls.List(ctx, c, namespace))
		return err
	})
	reads.Go(func() (err error) {
		shared, err = Optional(ClusterControls.List(ctx, c, ""))
		return err
	})
	err := reads.Wait()
	return compiled(own, shared), err
}

// ReadDefinition reads the run's Pipeline or Task live. It is nil if the run has none in its namespace.
func ReadDefinition(ctx context.Context, c *Client, r *run.Run) (*run.Definition, error) {
	name, definitions := concurrency.LocalDefinition(r), Pipelines
	if r.Kind == run.TaskRun {
		definitions = Tasks
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil //nolint:nilnil // No object can have such a name, which is Tekton's to report.
	}
	return Optional(definitions.Get(ctx, c, r.Namespace, name))
}

// ReadFetched reads a ResolutionRequest for a Pipeline, live. Both results are empty while it is unfinished.
func ReadFetched(ctx context.Context, c *Client, namespace, name string) (definition *run.Definition, failed bool, err error) {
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
	return definition, definition == nil, nil
}
