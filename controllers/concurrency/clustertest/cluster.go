// Package clustertest is a cluster in memory, around the real concurrency controller.
//
// By default nothing lags, no request fails, and the controller's background jobs run one after another in Settle.
// The controller gets a pass only when a watch or a timer asks for one, so a test also finds a wake-up that is missing.
package clustertest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/controllerstest"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/units"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

// Cluster plays the API server, the webhook and Tekton. A run's name must be unique in the whole cluster.
type Cluster struct {
	*controllerstest.Fixture
	leader

	Namespaces          *Resource[cluster.Namespace]
	Controls            *Resource[concurrency.Index]
	Runs                *Resource[run.Run]
	Pods, AssistantPods *Resource[workload.Pod]
	Pipelines           *Resource[definition.Definition]
	// Fetches are the ResolutionRequests, under the names of their runs.
	Fetches *Resource[resolution.Request]
	Quotas  *Resource[quota.Quota]
	Claims  *Resource[volumes.Claim]
	Faults
	// ChildLabels are those that the child pipeline of a task of that name has from its Pipeline.
	ChildLabels map[string]map[string]string
	// WebhookIsDown lets the children of scripted runs be created unseen.
	WebhookIsDown bool
	// OnWrite, if set, is told of each write of the controller's to a run, just before that is stored.
	OnWrite func(Write)
	// OverlooksChildren has Tekton cancel a run as if its status had yet to list its child pipelines.
	OverlooksChildren bool

	mu            sync.Mutex
	version       int
	homes         map[string]string
	specs         map[*concurrency.Control]string
	scripts       map[string][]definition.Task
	pipelineSpecs map[string][]byte
	Tasks         Tasks
	stalls        map[types.UID]time.Time
	statuses      map[string]v1alpha1.ControlStatus
	writes        []Write
	recorded      []events.Event
}

// New takes controls as SetControls does. The chart's gate is off until Miss is called.
func New(tb testing.TB, controls ...string) *Cluster {
	tb.Helper()
	ofPod := func(p *workload.Pod) (string, string) { return p.Namespace, p.Name }
	c := &Cluster{
		Fixture:    controllerstest.New(tb, "--gate-missed-runs=false", "--max-control-series=1000"),
		Namespaces: newResource(func(ns *cluster.Namespace) (string, string) { return "", ns.Name }),
		Controls:   newResource(func(*concurrency.Index) (string, string) { return "", "" }),
		Runs:       newResource(func(r *run.Run) (string, string) { return r.Namespace, r.Name }),
		Pods:       newResource(ofPod), AssistantPods: newResource(ofPod),
		Pipelines: newResource(func(d *definition.Definition) (string, string) { return cmp.Or(d.Namespace, runtest.Namespace), d.Name }),
		Fetches:   newResource(func(r *resolution.Request) (string, string) { return r.Namespace, r.Name }),
		Quotas:    newResource(func(q *quota.Quota) (string, string) { return q.Namespace, "" }),
		Claims:    newResource(func(claim *volumes.Claim) (string, string) { return claim.Namespace, claim.Name }),
		homes:     map[string]string{}, specs: map[*concurrency.Control]string{},
		pipelineSpecs: map[string][]byte{}, Tasks: Tasks{Requested: sets.New[string]()},
		scripts: map[string][]definition.Task{}, stalls: map[types.UID]time.Time{}, statuses: map[string]v1alpha1.ControlStatus{},
	}
	c.Clock.SetTime(runtest.At(0))
	c.Env.Events, c.Env.Clock = recorder{c}, sleepless{c.Clock}
	c.Controls.Put(concurrency.NewIndex())
	c.LabelNamespace(runtest.Namespace)
	c.SetControls(controls...)
	c.FailOver()
	return c
}

func (c *Cluster) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// Now is the fake clock's time, which begins at runtest.At(0).
func (c *Cluster) Now() time.Time { return c.Clock.Now() }

// Pass lets time pass.
func (c *Cluster) Pass(d time.Duration) { c.Clock.Step(d) }

// SetControls replaces all controls. It takes them as concurrencytest.Controls does. One whose spec is the same is not edited.
func (c *Cluster) SetControls(controls ...string) {
	c.T.Helper()
	before := c.Controls.Get("", "").All()
	var after []*concurrency.Control
	for _, text := range controls {
		name, spec, _ := strings.Cut(text, ":")
		control := concurrency.Compile(concurrencytest.Resource(name, spec), c.Now())
		if control.Problem != nil {
			c.T.Fatal(control.Problem)
		}
		control.Generation, control.Since = 1, c.Now().Truncate(time.Second)
		switch i := slices.IndexFunc(before, func(old *concurrency.Control) bool { return old.Name == name }); {
		case i < 0:
			c.locked(func() { c.version++; control.UID = types.UID(name + strconv.Itoa(c.version)) })
		case c.specs[before[i]] == spec:
			control = before[i]
		default:
			control.UID, control.Generation = before[i].UID, before[i].Generation+1
		}
		after, c.specs[control] = append(after, control), spec
	}
	c.Controls.Put(concurrency.NewIndex(after...))
}

// LabelNamespace creates a namespace or replaces its labels, which it takes as key=value.
func (c *Cluster) LabelNamespace(name string, labels ...string) {
	c.Namespaces.Put(&cluster.Namespace{Name: name, Labels: runtest.Pairs(append(labels, corev1.LabelMetadataName+"="+name)...)})
}

func (c *Cluster) labelsOf(namespace string) map[string]string {
	if c.Namespaces.Get("", namespace) == nil {
		c.LabelNamespace(namespace)
	}
	return c.Namespaces.Get("", namespace).Labels
}

// Submit passes runs through admission, a microsecond apart.
func (c *Cluster) Submit(builders ...runtest.Builder) {
	for _, b := range builders {
		c.Pass(time.Microsecond)
		b.Created = c.Now().Truncate(time.Second)
		c.Admit(b.Run)
	}
}

// Admit stores a run as the webhook leaves it, on its creation or when its creator starts it.
func (c *Cluster) Admit(r *run.Run) {
	facts := concurrency.Facts{NamespaceLabels: c.labelsOf(r.Namespace), Tekton: concurrencytest.Current.Tekton}
	facts.Definition = definition.OnArrival(r, c.Pipelines.Get(r.Namespace, definition.LocalName(r)))
	concurrency.Admit(r, facts, c.Controls.Get("", ""), c.Now()).Change.Apply(r)
	c.Store(r)
}

// Store is a write that no webhook sees.
func (c *Cluster) Store(r *run.Run) { c.store(r, false) }

// StoreUnwatched is Store for a write that the controller learns of only from a list.
func (c *Cluster) StoreUnwatched(r *run.Run) { c.store(r, true) }

func (c *Cluster) store(r *run.Run, isListed bool) {
	c.labelsOf(r.Namespace)
	c.locked(func() {
		c.version++
		r.ResourceVersion, c.homes[r.Name] = strconv.Itoa(c.version), r.Namespace
	})
	c.Runs.change(change[run.Run]{namespace: r.Namespace, name: r.Name, object: r, isListed: isListed})
}

// Miss stores runs that no webhook has seen, a second apart, and lets Tekton start them. It turns the chart's gate on.
func (c *Cluster) Miss(builders ...runtest.Builder) {
	c.Env.Config.GateMissedRuns = true
	for _, b := range builders {
		c.Pass(time.Second)
		b.Created = c.Now().Truncate(time.Second)
		c.Store(b.Run)
		c.Resolve(b.Name)
	}
}

// Run returns the stored run of that name, or nil.
func (c *Cluster) Run(name string) *run.Run {
	var namespace string
	c.locked(func() { namespace = c.homes[name] })
	return c.Runs.Get(namespace, name)
}

// Copy returns a run to edit and Store.
func (c *Cluster) Copy(name string) runtest.Builder { return runtest.Builder{Run: c.Run(name).Clone()} }

// Resolve is Tekton's first pass over a started run, which gives it what it inherits from its definition.
func (c *Cluster) Resolve(name string) {
	r := c.Copy(name).Run
	if d := c.definitionOf(r); d != nil {
		r.Labels, r.Defaults = concurrency.FutureLabels(r, concurrency.Facts{Definition: definition.Found(d)}), d.Defaults
		inherited := map[string]string{}
		maps.Copy(inherited, d.Annotations)
		maps.Copy(inherited, r.Annotations)
		r.Annotations = inherited
	}
	if r.Kind == run.TaskRun {
		r.PodName = r.Name + "-pod"
	}
	r.Started, r.Resolved = cmp.Or(r.Started, c.Now()), true
	c.Store(r)
}

func (c *Cluster) definitionOf(r *run.Run) *definition.Definition {
	if request := c.Fetches.Get(r.Namespace, r.Name); definition.IsRemote(r) && request != nil {
		d, _ := definition.ReadFetched(request.Data) // A fetch that has failed has no data.
		return d
	}
	return c.Pipelines.Get(r.Namespace, definition.LocalName(r))
}

// Finish ends a run.
func (c *Cluster) Finish(name string) {
	r := c.Copy(name).Run
	r.Completed, r.Outcome = c.Now(), run.Succeeded
	c.Store(r)
}

// Delete removes a run.
func (c *Cluster) Delete(name string) { c.Runs.Remove(c.Run(name).Namespace, name) }

// Fetch ends the fetch of a run's remote Pipeline with that definition, or with a failure if it is nil.
func (c *Cluster) Fetch(name string, d *definition.Definition) {
	request := &resolution.Request{Namespace: c.Run(name).Namespace, Name: name, Condition: run.Condition{Status: "False"}}
	if d != nil {
		request.Condition.Status, request.Data = "True", base64.StdEncoding.EncodeToString(manifestOf(d))
	}
	c.Fetches.Put(request)
}

func manifestOf(d *definition.Definition) []byte {
	type param struct {
		Name    string `json:"name"`
		Default string `json:"default"`
	}
	var manifest struct {
		Metadata struct {
			definition.Metadata

			Name string `json:"name"`
		} `json:"metadata"`
		Spec struct {
			Params []param `json:"params"`
		} `json:"spec"`
	}
	manifest.Metadata.Name, manifest.Metadata.Metadata = d.Name, definition.Metadata{Labels: d.Labels, Annotations: d.Annotations}
	for _, p := range d.Defaults {
		manifest.Spec.Params = append(manifest.Spec.Params, param{p.Name, p.Value.Text})
	}
	encoded, _ := json.Marshal(manifest) // Strings cannot fail.
	return encoded
}

// Stall has a started run wait for the fetch of a Task that has just failed.
func (c *Cluster) Stall(name string) {
	r := c.Copy(name).Run
	r.Reason = "ResolvingTaskRef"
	c.Store(r)
	c.locked(func() { c.stalls[r.UID] = c.Now() })
	c.Fetches.Put(&resolution.Request{Namespace: r.Namespace, Name: name + "-task"})
}

// EndStall lets that fetch succeed.
func (c *Cluster) EndStall(name string) {
	r := c.Run(name)
	c.locked(func() { delete(c.stalls, r.UID) })
	c.Fetches.Remove(r.Namespace, name+"-task")
}

// SetClaimQuota gives a namespace a quota of claims.
func (c *Cluster) SetClaimQuota(namespace string, hard, free int) {
	allowance := quota.Allowance{Quota: "claims", Hard: units.Amount(hard) * units.One, Free: units.Amount(free) * units.One}
	c.Quotas.Put(&quota.Quota{Namespace: namespace, Room: quota.Room{corev1.ResourcePersistentVolumeClaims: allowance}})
}

// recorder keeps the Events whole, beside the fixture's log.
type recorder struct{ *Cluster }

func (r recorder) Record(event events.Event) {
	r.Fixture.Record(event)
	r.locked(func() { r.recorded = append(r.recorded, event) })
}

// Told returns each different Event so far that has one of the reasons, as the run's name and the message.
func (c *Cluster) Told(reasons ...events.Reason) (told []string) {
	c.locked(func() {
		for _, event := range c.recorded {
			if line := event.About.Name + ": " + event.Message; slices.Contains(reasons, event.Reason) && !slices.Contains(told, line) {
				told = append(told, line)
			}
		}
	})
	return told
}
