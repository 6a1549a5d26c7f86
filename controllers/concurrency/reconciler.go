// Package concurrency starts and cancels runs: informers → intake → schedule → write → assume.
//
// Its keys are namespaces. Namespaces that share a group under a control with scope Cluster are one
// partition, and share a key. The worker only decides: every request goes to the namespace's own lane
// in the background, so a namespace whose writes hang delays no other.
package concurrency

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/plan"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/times"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/waiting"
	"github.com/tekton-usher/usher/internal/workload"
)

// Caches is what the controller reads without waiting.
type Caches interface {
	definition.Caches
	UnfinishedIn(namespace string) []*run.Run
	PodsIn(namespace string) []*workload.Pod
	AssistantPodsIn(namespace string) []*workload.Pod
	Find(namespace string, owner run.Owner) *run.Run
	ChildrenOf(parent *run.Run) []*run.Run
	StalledFetches(namespace string) map[types.UID]time.Time
	QuotasIn(namespace string) []*quota.Quota
	VolumesIn(namespace string) volumes.Namespace
	CachedNamespace(name string) *cluster.Namespace
	DefaultStorageClass() string
	Index() *concurrency.Index
	Stored(control *concurrency.Control) *concurrencyapi.Control
	Tekton() tekton.Settings
	WaitForSchedulingCaches(ctx context.Context) error
}

// Client is what the controller asks of the API server, and of the process that evaluates rules.
type Client interface {
	definition.Client
	GetRun(ctx context.Context, namespace string, owner run.Owner) (*run.Run, error)
	Evaluate(control *concurrency.Control, r *run.Run, facts concurrency.Facts) concurrency.Demand
	ReadPlan(ctx context.Context, r *run.Run, facts concurrency.Facts) (*plan.Plan, error)
	ReadOutline(ctx context.Context, r *run.Run, fetch intake.Fetch) (whole *run.Run, _ *peak.Outline, _ error)
	Confirm(ctx context.Context, confirmation intake.Confirmation) (intake.Reading, error)

	ChangeRun(ctx context.Context, r *run.Run, change run.Change, now time.Time) (*run.Run, error)
	DeletePod(ctx context.Context, pod *workload.Pod) error
	WriteStatus(ctx context.Context, control *concurrency.Control, status v1alpha1.ControlStatus) error
}

// Controller decides in Reconcile. Announce and Report then tell of its latest decisions, off the path that starts runs.
type Controller struct {
	*reconciler

	announcer *announcer
	reporter  *reporter
}

// New returns a controller that remembers nothing. lines limits how fast it writes waiting lines.
func New(env controllers.Env, caches Caches, client Client, background Background, lines flowcontrol.RateLimiter) *Controller {
	r := newReconciler(env, caches, client, background)
	return &Controller{
		reconciler: r,
		announcer: &announcer{
			Env: env, find: caches.Find, client: client, reports: &r.reports, board: waiting.NewBoard(), limiter: lines, background: background,
		},
		reporter: &reporter{Env: env, controls: caches, client: client, namespaces: &r.partitioner, reports: &r.reports},
	}
}

// Announce begins to write the waiting lines that are due.
func (c *Controller) Announce(ctx context.Context) { c.announcer.announce(ctx) }

// Report brings the controls' statuses and the gauges up to date.
func (c *Controller) Report(ctx context.Context) { c.reporter.report(ctx) }

// Queues returns the latest decision for each partition.
func (c *Controller) Queues() []*waiting.Queues { return c.reports.latest().queues }

type reconciler struct {
	controllers.Env

	caches Caches
	client Client
	// add puts a key in the work queue.
	add func(key string)

	intake      *intake.Intake
	told        waiting.Told
	loader      *definition.Loader
	partitioner intake.Partitioner
	background  Background
	reports     reports
}

func newReconciler(env controllers.Env, caches Caches, client Client, background Background) *reconciler {
	options := intake.Options{
		Holds: env.Config.Scope.Holds, GatesMissedRuns: env.Config.GatesMissedRunsIn, Audit: env.Config.Concurrency == config.Audit,
	}
	return &reconciler{
		Env: env, caches: caches, client: client, background: background,
		intake: intake.New(options), loader: definition.NewLoader(caches, client),
	}
}

// source is the intake.Source.
type source struct {
	Caches

	loader *definition.Loader
	chart  *config.Config
}

func (s source) Definition(r *run.Run) definition.Result { return s.loader.Get(r) }

func (s source) LeftoversIn(namespace string) []volumes.Leftover {
	objects, ns := s.VolumesIn(namespace), cmp.Or(s.CachedNamespace(namespace), &cluster.Namespace{})
	objects.Surroundings = volumes.Surroundings{Namespace: ns.Settings, Chart: s.chart.Claims, Tekton: s.Tekton().In(namespace)}
	return objects.Leftovers(s.chart.Volumes == config.Enforce)
}

func (r *reconciler) Reconcile(ctx context.Context, key reconcile.Request) (reconcile.Result, error) {
	// A fresh view of the runs beside an old one of the pods or the controls would give away a slot that is not free.
	if err := r.caches.WaitForSchedulingCaches(ctx); err != nil {
		return reconcile.Result{}, err
	}
	partition, isItsKey := r.partitionOf(key.Name)
	if !isItsKey {
		return reconcile.Result{}, nil
	}
	view := r.intake.View(source{r.caches, r.loader, r.Config}, partition, r.Clock.Now())
	decision := scheduler.Schedule(view.Snapshot)
	next := times.Earliest(view.Next, decision.Next)
	if needsPass := r.intake.Remember(view, decision); needsPass {
		next = r.Clock.Now()
	}
	r.dispatch(ctx, view, writesFor(view, decision))
	next = times.Earliest(next, r.loadDefinitions(ctx, view.Loads))

	queues := waiting.Describe(view, decision)
	r.tellWaits(queues, view.Problems)
	r.reports.publish(partition, queues)
	return r.WakeAt(next), nil
}

// index has the controls as their pauses have them now.
func (r *reconciler) index() *concurrency.Index { return r.caches.Index().At(r.Clock.Now()) }

// enqueue asks for a pass over the namespace's partition, which takes a fresh look at that namespace.
func (r *reconciler) enqueue(namespace string) {
	r.intake.Touch(namespace)
	r.add(r.partitioner.Key(namespace))
}

// partitionOf hands the work on to other keys, where namespaces have been joined or parted.
func (r *reconciler) partitionOf(namespace string) (_ intake.Partition, isItsKey bool) {
	partition, regrouped := r.partitioner.PartitionOf(namespace, r.index(), r.caches.Tekton())
	for _, other := range regrouped {
		r.enqueue(other)
	}
	isItsKey = partition.Key() == namespace
	if !isItsKey {
		r.enqueue(namespace)
	}
	return partition, isItsKey
}
