package clustertest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

// ErrTimeout is a request that gets no answer.
var ErrTimeout = errors.New("timeout")

// Faults are what goes wrong with the controller's requests. The zero value is nothing.
type Faults struct {
	// BeforeWrite may fail a write to a run, or keep it waiting.
	BeforeWrite func(*run.Run) error
	// LosesReplies stores each write to a run and then times out. StopsAfterMark does so between the two writes of a cancel.
	LosesReplies, StopsAfterMark bool
	// ReadErr fails the live reads, DeleteErr the deletions of pods, and SyncErr the wait for the watches.
	ReadErr, DeleteErr, SyncErr error
	// IsSlow chooses the runs whose rules get no answer for now.
	IsSlow func(*run.Run) bool
}

// Write is one of the controller's writes to a run.
type Write struct {
	// Seen is the run as the controller had it, and Before and After are as the API server has it.
	Seen, Before, After *run.Run
}

// Starts reports whether the write lets the run create its tasks or its pod.
func (w Write) Starts() bool {
	isAtGate := w.Before.IsBeforeGate() && w.After.GateIsOpen() && w.After.Released()
	return w.After.SpecStatus == run.StatusNone && !w.After.GateIsClosed() && (w.Before.SpecStatus.Pending() || isAtGate)
}

// Cancels reports whether the write is the first of a cancel's two, or its last.
func (w Write) Cancels() bool {
	return w.After.CancelMark != w.Before.CancelMark || w.After.SpecStatus != w.Before.SpecStatus && w.After.SpecStatus.Cancels()
}

// Verb is start, cancel, mark for the first write of a cancel, leave for a run whose fetch is left to Tekton, and otherwise note.
func (w Write) Verb() string {
	switch {
	case w.Starts():
		return "start"
	case w.After.SpecStatus == w.Before.SpecStatus && w.Cancels():
		return "mark"
	case w.Cancels():
		return "cancel"
	case w.After.SpecStatus != w.Before.SpecStatus:
		return "leave"
	default:
		return "note"
	}
}

// api is the cluster as the controller's Caches and Client.
type api struct{ *Cluster }

func (a api) Index() *concurrency.Index               { return a.Controls.Cached("", "") }
func (a api) PodsIn(namespace string) []*workload.Pod { return a.Pods.cachedIn(namespace) }
func (a api) AssistantPodsIn(namespace string) []*workload.Pod {
	return a.AssistantPods.cachedIn(namespace)
}
func (a api) QuotasIn(namespace string) []*quota.Quota      { return a.Quotas.cachedIn(namespace) }
func (a api) WaitForSchedulingCaches(context.Context) error { return a.SyncErr }
func (api) DefaultStorageClass() string                     { return "standard" }
func (api) Tekton() tekton.Settings                         { return concurrencytest.Current.Tekton }

func (a api) CachedNamespace(name string) *cluster.Namespace { return a.Namespaces.Cached("", name) }

func (a api) VolumesIn(namespace string) volumes.Namespace {
	return volumes.Namespace{Runs: a.Runs.cachedIn(namespace), Claims: a.Claims.cachedIn(namespace)}
}

func (a api) LeftoversIn(namespace string) []volumes.Leftover {
	return a.VolumesIn(namespace).Leftovers(true)
}

func (a api) Request(namespace, name string) *resolution.Request {
	return a.Fetches.Cached(namespace, name)
}

func (a api) UnfinishedIn(namespace string) []*run.Run {
	runs := slices.DeleteFunc(a.Runs.cachedIn(namespace), (*run.Run).Finished)
	for i, r := range runs {
		if len(r.Params) > 1 {
			runs[i] = r.Clone()
			runs[i].Params = slices.Clone(r.Params)
			runs[i].Abridge()
		}
	}
	return runs
}

func (a api) Find(namespace string, owner run.Owner) *run.Run {
	if r := a.Runs.Cached(namespace, owner.Name); r != nil && r.UID == owner.UID {
		return r
	}
	return nil
}

func (a api) CachedDefinition(r *run.Run) *definition.Definition {
	if d := a.Pipelines.Cached(r.Namespace, definition.LocalName(r)); d != nil {
		return d.ForCache()
	}
	return nil
}

func (a api) Definition(r *run.Run) definition.Result {
	return definition.OnArrival(r, a.CachedDefinition(r))
}

func (a api) StalledFetches(string) (stalls map[types.UID]time.Time) {
	a.locked(func() { stalls = maps.Clone(a.stalls) })
	return stalls
}

func (a api) Stored(control *concurrency.Control) *concurrencyapi.Control {
	return &concurrencyapi.Control{Control: control, Status: a.storedStatus(control.Name)}
}

func (c *Cluster) storedStatus(control string) (status v1alpha1.ControlStatus) {
	c.locked(func() { status = c.statuses[control] })
	return status
}

func (a api) WriteStatus(_ context.Context, control *concurrency.Control, status v1alpha1.ControlStatus) error {
	a.Requests.Add("status " + control.Name)
	a.locked(func() { a.statuses[control.Name] = status })
	return nil
}

func (a api) GetRun(_ context.Context, namespace string, owner run.Owner) (*run.Run, error) {
	r := a.Runs.Get(namespace, owner.Name)
	switch {
	case a.ReadErr != nil:
		return nil, a.ReadErr
	case r == nil:
		return nil, apierrors.NewNotFound(schema.GroupResource{}, owner.Name)
	default:
		return r, nil
	}
}

func (a api) Evaluate(control *concurrency.Control, r *run.Run, facts concurrency.Facts) concurrency.Demand {
	if a.IsSlow != nil && a.IsSlow(r) {
		return concurrency.Demand{MayRecover: true}
	}
	return control.Evaluate(r, facts)
}

func (a api) Confirm(_ context.Context, confirmation intake.Confirmation) (intake.Reading, error) {
	namespace := confirmation.Namespace
	a.Requests.Add("read " + namespace)
	reading := intake.Reading{
		NamespaceLabels: a.labelsOf(namespace), Controls: a.Controls.Get("", "").For(namespace), Revisions: map[intake.DefinitionKey]string{},
	}
	for key := range confirmation.Definitions {
		reading.Revisions[key] = definition.Found(a.Pipelines.Get(namespace, key.Name)).Revision
	}
	return reading, a.ReadErr
}

func (a api) LocalDefinition(_ context.Context, r *run.Run) (*definition.Definition, error) {
	a.Requests.Add("read " + r.Ref.Name)
	return a.Pipelines.Get(r.Namespace, r.Ref.Name), a.ReadErr
}

func (a api) RequestDefinition(_ context.Context, r *run.Run) (string, error) {
	a.Requests.Add("fetch " + r.Name)
	if a.Fetches.Get(r.Namespace, r.Name) == nil {
		a.Fetches.Put(&resolution.Request{Namespace: r.Namespace, Name: r.Name})
	}
	return r.Name, nil
}

func (a api) GetRequest(_ context.Context, namespace, name string) (*resolution.Request, error) {
	return a.Fetches.Get(namespace, name), a.ReadErr
}

func (a api) DeletePod(_ context.Context, pod *workload.Pod) error {
	a.Requests.Add("delete " + pod.Name)
	if a.DeleteErr == nil {
		a.Pods.Remove(pod.Namespace, pod.Name)
	}
	return a.DeleteErr
}

// ChangeRun is cluster.Client.ChangeRun, and the API server behind it.
func (a api) ChangeRun(_ context.Context, seen *run.Run, change run.Change, now time.Time) (*run.Run, error) {
	if a.BeforeWrite != nil {
		if err := a.BeforeWrite(seen); err != nil {
			return nil, err
		}
	}
	if mark := change.Mark(seen, now); mark != nil {
		marked, err := a.patch(seen, run.MarkPatch(seen, mark), func(r *run.Run) { r.CancelMark = mark })
		if err != nil || a.StopsAfterMark {
			return nil, errors.Join(err, ErrTimeout)
		}
		seen = marked
	}
	stored, err := a.patch(seen, change.Conditional(seen), func(r *run.Run) { change.Apply(r) })
	if a.LosesReplies {
		return nil, ErrTimeout
	}
	return stored, err
}

func (a api) patch(seen *run.Run, ops []patch.Op, apply func(*run.Run)) (*run.Run, error) {
	before := a.Runs.Get(seen.Namespace, seen.Name)
	if before == nil || !passesTests(ops, before) {
		return nil, apierrors.NewBadRequest("a test of the patch has failed")
	}
	write := Write{Seen: seen, Before: before, After: before.Clone()}
	apply(write.After)
	if a.OnWrite != nil {
		a.OnWrite(write)
	}
	if write.Verb() != "mark" {
		a.Requests.Add(write.Verb() + " " + seen.Name)
		a.locked(func() { a.writes = append(a.writes, write) })
	}
	a.Store(write.After)
	return write.After, nil
}

func passesTests(ops []patch.Op, r *run.Run) bool {
	values := map[string]string{
		"/metadata/uid": string(r.UID), "/metadata/resourceVersion": r.ResourceVersion, run.StatusPath: string(r.SpecStatus),
		patch.Member(run.LabelsPath, v1alpha1.LabelHeld): r.Labels[v1alpha1.LabelHeld],
	}
	if who, asked := r.Annotations[v1alpha1.AnnotationCancelRequestedBy]; asked {
		values[patch.Member(run.AnnotationsPath, v1alpha1.AnnotationCancelRequestedBy)] = who
	}
	if r.CancelMark != nil {
		values[run.FirstConditionPath+"/type"] = r.CancelMark.Type
	}
	return !slices.ContainsFunc(ops, func(op patch.Op) bool {
		want := patch.Null
		if value, present := values[op.Path]; present {
			want = patch.Quote(value)
		}
		return op.Op == "test" && string(op.Value) != string(want)
	})
}
