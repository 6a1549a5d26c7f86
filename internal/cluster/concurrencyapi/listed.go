package concurrencyapi

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/plan"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

// Lookup finds single objects: a Client from the API server, and a ControlCache mostly from memory.
type Lookup interface {
	Namespace(ctx context.Context, name string) (*cluster.Namespace, error)
	LocalDefinition(ctx context.Context, r *run.Run) (*definition.Definition, error)
}

// Listed is a intake.Source that is made from lists, where the controller's is made from informers.
// It shows the command line and the webhook what the controller sees, and writes nothing.
type Listed struct {
	client   Client
	lookup   Lookup
	chart    *config.Config
	tekton   tekton.Settings
	loader   *definition.Loader
	outliner *Outliner

	byUID      map[types.UID]*run.Run
	unfinished map[string][]*run.Run
	children   map[types.UID][]*run.Run
	pods       map[string][]*workload.Pod

	// These are read when a view first needs them.
	namespaceLabels map[string]map[string]string
	definitions     map[definitionKey]*definition.Definition
	requests        map[string]map[string]*resolution.Request
	stalls          map[string]map[types.UID]time.Time
	assistantPods   map[string][]*workload.Pod
	quotas          map[string][]*quota.Quota
	leftovers       map[string][]volumes.Leftover
	defaultClass    string
}

type definitionKey struct {
	intake.DefinitionKey

	namespace string
}

// NewListed takes the runs and the unfinished task pods.
func NewListed(c Client, lookup Lookup, chart *config.Config, settings tekton.Settings, runs []*run.Run, pods []*workload.Pod) *Listed {
	l := &Listed{
		client: c, lookup: lookup, chart: chart, tekton: settings,
		byUID: make(map[types.UID]*run.Run, len(runs)), unfinished: map[string][]*run.Run{}, pods: map[string][]*workload.Pod{},
		children:        map[types.UID][]*run.Run{},
		namespaceLabels: map[string]map[string]string{}, definitions: map[definitionKey]*definition.Definition{},
		stalls: map[string]map[types.UID]time.Time{}, assistantPods: map[string][]*workload.Pod{},
	}
	reader := DefinitionClient{Client: c, Tekton: func() tekton.Settings { return settings }, ReadOnly: true}
	l.loader, l.requests = definition.NewLoader(l, reader), map[string]map[string]*resolution.Request{}
	l.outliner = NewOutliner(reader, chart.TektonNamespace, func(namespace, name string) *resolution.Request {
		return l.requests[namespace][name]
	})
	for _, r := range runs {
		if l.byUID[r.UID] = r; r.IsChild() {
			l.children[r.Parent.UID] = append(l.children[r.Parent.UID], r)
		}
		if !r.Finished() {
			l.unfinished[r.Namespace] = append(l.unfinished[r.Namespace], r)
		}
	}
	for _, pod := range pods {
		l.pods[pod.Namespace] = append(l.pods[pod.Namespace], pod)
	}
	return l
}

// View sets the runs against some controls. It reads what those depend on, and does without whatever it may not read.
func (l *Listed) View(ctx context.Context, index *concurrency.Index, now time.Time) *intake.View {
	partition := intake.Partition{Index: index.At(now), Tekton: l.tekton}
	for _, name := range slices.Sorted(maps.Keys(sets.KeySet(l.unfinished).Union(sets.KeySet(l.pods)))) {
		if index.Covers(name, run.PipelineRun) || index.Covers(name, run.TaskRun) {
			l.readNamespace(ctx, name, index)
		}
		partition.Namespaces = append(partition.Namespaces, intake.Namespace{Name: name, Labels: l.namespaceLabels[name]})
	}
	if l.quotas == nil && slices.ContainsFunc(index.All(), func(c *concurrency.Control) bool { return c.WaitsForQuota }) {
		l.readQuotas(ctx, partition)
	}
	options := intake.Options{Holds: l.chart.Scope.Holds, GatesMissedRuns: l.chart.GatesMissedRunsIn, SourceIsLive: true}
	l.load(ctx, intake.New(options).View(l, partition, now).Loads, now)
	options.TrustsStamps = true
	in := intake.New(options)
	view := in.View(l, partition, now)
	// A started run is measured twice: as a whole, and then without the tasks that are done.
	for pass := 0; pass < 2 && len(view.Lookaheads)+len(view.Evaluations) > 0; pass++ {
		l.doErrands(ctx, in, view, now)
		view = in.View(l, partition, now)
	}
	return view
}

func (l *Listed) doErrands(ctx context.Context, in *intake.Intake, view *intake.View, now time.Time) {
	var reads errgroup.Group
	reads.SetLimit(readsAtOnce)
	for _, asked := range view.Lookaheads {
		reads.Go(func() error {
			found, err := l.client.ReadPlan(ctx, asked.Run, asked.Facts, l.lookup)
			if err != nil {
				found = &plan.Plan{} // Its tasks' records still say which slots it has.
			}
			in.RecordLookahead(asked, found.Summarize(asked.Controls, (*concurrency.Control).Evaluate), now)
			return nil
		})
	}
	for _, asked := range view.Evaluations {
		if namespace := asked.Run.Namespace; l.requests[namespace] == nil {
			requests, _ := resolutionapi.Requests.List(ctx, l.client.Kube, namespace)
			l.requests[namespace] = map[string]*resolution.Request{}
			for _, request := range requests {
				l.requests[namespace][request.Name] = request
			}
		}
	}
	for _, asked := range view.Evaluations {
		reads.Go(func() error {
			facts := asked.Facts
			if facts.Outline == nil {
				_, facts.Outline, _ = l.outliner.Read(ctx, asked.Run, intake.ReadOnly)
			}
			in.RecordEvaluation(asked, new(asked.Control.Evaluate(asked.Run, facts)), facts.Outline, now)
			return nil
		})
	}
	_ = reads.Wait() // None fails.
}

const readsAtOnce = 16

func (l *Listed) readNamespace(ctx context.Context, name string, index *concurrency.Index) {
	if l.namespaceLabels[name] == nil {
		if ns, err := l.lookup.Namespace(ctx, name); err == nil {
			l.namespaceLabels[name] = ns.Labels
		}
	}
	for _, r := range l.unfinished[name] {
		key := definitionKey{intake.DefinitionKeyOf(r), name}
		if _, isRead := l.definitions[key]; !isRead && index.Covers(name, r.Kind) {
			l.definitions[key], _ = l.lookup.LocalDefinition(ctx, r)
		}
		if _, isRead := l.assistantPods[name]; !isRead && r.Kind == run.TaskRun && r.Held() {
			l.assistantPods[name], _ = cluster.AssistantPods.List(ctx, l.client.Kube, name)
		}
		if l.stalls[name] == nil && r.IsResolving() && r.Held() {
			requests, _ := resolutionapi.Requests.List(ctx, l.client.Kube, name)
			l.stalls[name] = resolution.StalledFetches(requests)
		}
	}
}

func (l *Listed) readQuotas(ctx context.Context, partition intake.Partition) {
	namespace := ""
	if len(partition.Namespaces) == 1 {
		namespace = partition.Key()
	}
	quotas, _ := Quotas.List(ctx, l.client.Kube, namespace)
	classes, _ := StorageClasses.List(ctx, l.client.Kube, "")
	l.quotas, l.defaultClass = map[string][]*quota.Quota{}, DefaultClass(classes)
	for _, q := range quotas {
		l.quotas[q.Namespace] = append(l.quotas[q.Namespace], q)
	}
	finished := map[string][]*run.Run{}
	for _, r := range l.byUID {
		if r.Finished() && r.HasTemplate() && l.quotas[r.Namespace] != nil && l.unfinished[r.Namespace] != nil {
			finished[r.Namespace] = append(finished[r.Namespace], r)
		}
	}
	l.leftovers = map[string][]volumes.Leftover{}
	for name, runs := range finished {
		objects := volumes.Namespace{Runs: runs, Surroundings: volumes.Surroundings{Chart: l.chart.Claims, Tekton: l.tekton.In(name)}}
		objects.Claims, _ = volumeapi.Claims.List(ctx, l.client.Kube, name)
		if ns, err := l.lookup.Namespace(ctx, name); err == nil {
			objects.Namespace = ns.Settings
		}
		l.leftovers[name] = objects.Leftovers(l.chart.Volumes == config.Enforce)
	}
}

// load stops at the first read that is refused, since few tenants may read ResolutionRequests.
func (l *Listed) load(ctx context.Context, runs []*intake.RunInfo, now time.Time) {
	loads, ctx := errgroup.WithContext(ctx)
	loads.SetLimit(readsAtOnce)
	for _, info := range runs {
		if isDue, _ := l.loader.Begin(info.Run, now); isDue && ctx.Err() == nil {
			loads.Go(func() error {
				if err := l.loader.Load(ctx, info.Run); apierrors.IsForbidden(err) {
					return err
				}
				return nil
			})
		}
	}
	_ = loads.Wait() // The runs that are left are taken to be in the groups of their stamps.
}

// Definition implements intake.Source, as do the methods down to DefaultStorageClass.
func (l *Listed) Definition(r *run.Run) definition.Result { return l.loader.Get(r) }

// UnfinishedIn returns a namespace's unfinished runs.
func (l *Listed) UnfinishedIn(namespace string) []*run.Run {
	return slices.Clone(l.unfinished[namespace])
}

// PodsIn returns a namespace's pods.
func (l *Listed) PodsIn(namespace string) []*workload.Pod { return slices.Clone(l.pods[namespace]) }

// AssistantPodsIn is empty unless a task is held.
func (l *Listed) AssistantPodsIn(namespace string) []*workload.Pod { return l.assistantPods[namespace] }

// Find returns a listed run, or nil.
func (l *Listed) Find(_ string, owner run.Owner) *run.Run { return l.byUID[owner.UID] }

// ChildrenOf returns the listed runs that name a parent.
func (l *Listed) ChildrenOf(parent *run.Run) []*run.Run { return l.children[parent.UID] }

// StalledFetches is empty unless a run waits for a fetch at its gate.
func (l *Listed) StalledFetches(namespace string) map[types.UID]time.Time { return l.stalls[namespace] }

// QuotasIn returns a namespace's quotas.
func (l *Listed) QuotasIn(namespace string) []*quota.Quota { return l.quotas[namespace] }

// LeftoversIn is empty unless a control waits for quota.
func (l *Listed) LeftoversIn(namespace string) []volumes.Leftover { return l.leftovers[namespace] }

// DefaultStorageClass is empty unless a control waits for quota.
func (l *Listed) DefaultStorageClass() string { return l.defaultClass }

// CachedDefinition implements definition.Caches.
func (l *Listed) CachedDefinition(r *run.Run) *definition.Definition {
	return l.definitions[definitionKey{intake.DefinitionKeyOf(r), r.Namespace}]
}

// Request finds none, so the loader reads each from the API server.
func (*Listed) Request(_, _ string) *resolution.Request { return nil }
