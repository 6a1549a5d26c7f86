package concurrency

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/controllerstest"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	. "github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/tekton"
)

// settings are the controls, and the labels that every namespace has.
type settings struct {
	controls *concurrency.Index
	labels   map[string]string
}

// fakeCluster is the reconciler's caches, its client and its work queue. Its runs never lag, and its settings do on request.
type fakeCluster struct {
	*controllerstest.Fixture

	reconciler *reconciler
	// beforeWrite may fail a write to a run, or keep it waiting.
	beforeWrite      func(*run.Run) error
	syncErr, readErr error

	mu           sync.Mutex
	live, cached settings
	runs         map[types.UID]*run.Run
	requests     map[string]*resolution.Request
	pipelines    map[string]*definition.Definition
	statuses     map[string]v1alpha1.ControlStatus
	version      int
	due          sets.Set[string]
}

var namespaces = []string{Namespace, "other"}

func newCluster(t *testing.T, flags ...string) *fakeCluster {
	t.Helper()
	c := &fakeCluster{
		Fixture: controllerstest.New(t, flags...), beforeWrite: func(*run.Run) error { return nil },
		runs: map[types.UID]*run.Run{}, statuses: map[string]v1alpha1.ControlStatus{}, due: sets.New[string](),
		requests: map[string]*resolution.Request{}, pipelines: map[string]*definition.Definition{},
	}
	c.reconciler = newReconciler(c.Env, c, c)
	c.reconciler.add = func(key string) { c.locked(func() { c.due.Insert(key) }) }
	c.configure(nil)
	return c
}

func (c *fakeCluster) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// configureUnseen stores settings that admission sees, and the controller does not until deliver is called.
func (c *fakeCluster) configureUnseen(labels []string, controls ...string) {
	index := Controls(controls...)
	c.locked(func() {
		c.version++
		for _, control := range index.All() {
			control.Generation = int64(c.version)
		}
		c.live = settings{controls: index, labels: Pairs(labels...)}
	})
}

func (c *fakeCluster) deliver() {
	c.locked(func() { c.cached = c.live })
	for _, name := range namespaces {
		c.reconciler.onNamespace(nil, &cluster.Namespace{Name: name, Labels: c.live.labelsOf(name)})
	}
}

func (c *fakeCluster) configure(labels []string, controls ...string) {
	c.configureUnseen(labels, controls...)
	c.deliver()
}

func (s settings) labelsOf(namespace string) map[string]string {
	labels := maps.Clone(s.labels)
	labels[corev1.LabelMetadataName] = namespace
	return labels
}

// store is a write by anyone, with its event.
func (c *fakeCluster) store(r *run.Run) {
	var old *run.Run
	c.locked(func() {
		c.version++
		r.ResourceVersion = strconv.Itoa(c.version)
		old, c.runs[r.UID] = c.runs[r.UID], r
	})
	c.reconciler.onRun(old, r)
}

// submit passes runs through admission.
func (c *fakeCluster) submit(builders ...Builder) {
	for _, b := range builders {
		c.Clock.Step(time.Millisecond)
		facts := concurrency.Facts{NamespaceLabels: c.live.labelsOf(b.Namespace), Tekton: Current.Tekton}
		if definition.LocalName(b.Run) != "" {
			facts.Definition = definition.Found(c.pipelines[b.Ref.Name])
		}
		b.Created = c.Clock.Now().Truncate(time.Second)
		concurrency.Admit(b.Run, facts, c.live.controls, c.Clock.Now()).Change.Apply(b.Run)
		c.store(b.Run)
	}
}

func (c *fakeCluster) finish(name types.UID) {
	c.store(Builder{Run: c.Find("", run.Owner{UID: name}).Clone()}.EndedAt(100, run.Succeeded).Run)
}

// work reconciles the keys that are due, and waits for no request. It reports whether there were any.
func (c *fakeCluster) work() bool {
	var keys []string
	c.locked(func() { keys, c.due = sets.List(c.due), sets.New[string]() })
	for _, key := range keys {
		c.MustReconcile(c.reconciler, "", key)
	}
	return len(keys) > 0
}

// settle works until only time can change anything.
func (c *fakeCluster) settle() {
	for c.reconciler.lanes.busy.Wait(); c.work(); {
		c.reconciler.lanes.busy.Wait()
	}
}

// settleAfter lets time pass, and then does what has come due.
func (c *fakeCluster) settleAfter(d time.Duration) {
	c.Clock.Step(d)
	c.reconciler.enqueueAll()
	c.settle()
}

func (c *fakeCluster) Index() (index *concurrency.Index) {
	c.locked(func() { index = c.cached.controls })
	return index
}

func (c *fakeCluster) UnfinishedIn(namespace string) (runs []*run.Run) {
	c.locked(func() { runs = slices.Collect(maps.Values(c.runs)) })
	for i, r := range runs {
		if len(r.Params) > 0 {
			runs[i] = r.Clone()
			runs[i].Params = slices.Clone(r.Params)
			runs[i].Abridge()
		}
	}
	return slices.DeleteFunc(runs, func(r *run.Run) bool { return r.Finished() || r.Namespace != namespace })
}

func (c *fakeCluster) Find(_ string, owner run.Owner) (r *run.Run) {
	c.locked(func() { r = c.runs[owner.UID] })
	return r
}

func (*fakeCluster) QuotasIn(string) []*quota.Quota                  { return nil }
func (*fakeCluster) DefaultStorageClass() string                     { return "" }
func (*fakeCluster) AssistantPodsIn(string) []*run.Pod               { return nil }
func (*fakeCluster) PodsIn(string) []*run.Pod                        { return nil }
func (*fakeCluster) StalledFetches(string) map[types.UID]time.Time   { return nil }
func (*fakeCluster) Tekton() tekton.Settings                         { return Current.Tekton }
func (c *fakeCluster) WaitForSchedulingCaches(context.Context) error { return c.syncErr }
func (*fakeCluster) DeletePod(context.Context, *run.Pod) error       { return nil }

func (c *fakeCluster) GetRun(_ context.Context, namespace string, owner run.Owner) (*run.Run, error) {
	if r := c.Find(namespace, owner); r != nil {
		return r, nil
	}
	return nil, apierrors.NewNotFound(schema.GroupResource{}, owner.Name)
}

func (c *fakeCluster) Confirm(_ context.Context, confirmation scheduler.Confirmation) (reading scheduler.Reading, _ error) {
	c.Requests.Add("read " + confirmation.Namespace)
	c.locked(func() {
		reading.NamespaceLabels, reading.Controls = c.live.labelsOf(confirmation.Namespace), c.live.controls.For(confirmation.Namespace)
	})
	reading.Revisions = map[scheduler.DefinitionKey]string{}
	for key := range confirmation.Definitions {
		reading.Revisions[key] = definition.Found(c.pipelines[key.Name]).Revision
	}
	return reading, c.readErr
}

func (c *fakeCluster) ChangeRun(_ context.Context, r *run.Run, change run.Change, _ time.Time) (*run.Run, error) {
	if err := c.beforeWrite(r); err != nil {
		return nil, err
	}
	changed := r.Clone()
	change.Apply(changed)
	switch changed.SpecStatus {
	case r.SpecStatus:
		c.Requests.Add("note " + r.Name)
	case run.StatusNone:
		c.Requests.Add("start " + r.Name)
	default:
		c.Requests.Add("cancel " + r.Name)
	}
	c.store(changed)
	return changed, nil
}

func (c *fakeCluster) RequestDefinition(_ context.Context, r *run.Run) (string, error) {
	c.Requests.Add("fetch " + r.Name)
	c.answer(r.Name, run.Unfinished, "")
	return r.Name, nil
}

// answer stores the request of a run, under the run's name.
func (c *fakeCluster) answer(name string, outcome run.Outcome, manifest string) {
	status := map[run.Outcome]string{run.Succeeded: "True", run.Failed: "False"}[outcome]
	request := &resolution.Request{
		Namespace: Namespace, Name: name, Condition: run.Condition{Status: status}, Data: base64.StdEncoding.EncodeToString([]byte(manifest)),
	}
	old := c.Request(Namespace, name)
	c.locked(func() { c.requests[name] = request })
	c.reconciler.onRequest(old, request)
}

func (c *fakeCluster) Request(_, name string) (request *resolution.Request) {
	c.locked(func() { request = c.requests[name] })
	return request
}

func (c *fakeCluster) GetRequest(_ context.Context, namespace, name string) (*resolution.Request, error) {
	return c.Request(namespace, name), nil
}

func (c *fakeCluster) LocalDefinition(_ context.Context, r *run.Run) (*definition.Definition, error) {
	c.Requests.Add("read " + r.Ref.Name)
	return c.pipelines[r.Ref.Name], c.readErr
}

func (c *fakeCluster) CachedDefinition(r *run.Run) *definition.Definition {
	if d := c.pipelines[r.Ref.Name]; d != nil {
		return d.ForCache()
	}
	return nil
}

func (c *fakeCluster) Stored(control *concurrency.Control) (stored *cluster.Control) {
	c.locked(func() { stored = &cluster.Control{Control: control, Status: c.statuses[control.Name]} })
	return stored
}

func (c *fakeCluster) WriteStatus(_ context.Context, control *concurrency.Control, status v1alpha1.ControlStatus) error {
	c.Requests.Add("status " + control.Name)
	c.locked(func() { c.statuses[control.Name] = status })
	return nil
}

func (c *fakeCluster) report() {
	r := &reporter{Env: c.Env, controls: c, client: c, namespaces: &c.reconciler.partitioner, reports: &c.reconciler.reports}
	r.report(c.T.Context())
}
