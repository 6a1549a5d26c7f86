package scheduler_test

import (
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// controller is what a restart loses: the real Cache, and the requests that are under way.
type controller struct {
	cache         *scheduler.Cache
	writes        []write
	confirmations []scheduler.Confirmation
	notes         []scheduler.Note
	evaluations   []*scheduler.Evaluation
}

// write is an action, with the rules that the controller knew when it decided.
type write struct {
	scheduler.Action

	rules map[string]rule
}

// informers is the model as a scheduler.Source.
type informers struct{ *model }

func (i informers) UnfinishedIn(string) []*run.Run {
	return slices.DeleteFunc(sortedValues(i.runs.cached()), (*run.Run).Finished)
}

func (i informers) PodsIn(string) []*run.Pod                    { return sortedValues(i.pods.cached()) }
func (i informers) Find(_ string, owner run.Owner) *run.Run     { return i.runs.cached()[owner.Name] }
func (informers) AssistantPodsIn(string) []*run.Pod             { return nil }
func (informers) QuotasIn(string) []*quota.Quota                { return nil }
func (informers) DefaultStorageClass() string                   { return "" }
func (informers) Definition(*run.Run) definition.Result         { return definition.Result{} }
func (informers) StalledFetches(string) map[types.UID]time.Time { return nil }

// Restart brings a new leader, which first waits for its caches.
func (m *model) Restart(*rapid.T) {
	holdsAll := func(run.Kind, map[string]string, map[string]string) bool { return true }
	m.controller = controller{cache: scheduler.NewCache(scheduler.Options{Holds: holdsAll})}
	m.watchesCatchUp()
}

func (m *model) Reconcile(t *rapid.T) {
	partition := scheduler.Partition{
		Index: m.controls.cached().index, Tekton: Current.Tekton,
		Namespaces: []scheduler.Namespace{{Name: Namespace, Labels: m.namespace.cached()}},
	}
	decision := scheduler.Schedule(m.cache.Snapshot(informers{m}, partition, m.now))
	m.cache.Assume(decision)

	rules := applying(m.controls.cached(), m.namespace.cached())
	for _, action := range decision.Actions {
		if action.Starts() {
			m.checkRoom(t, action.Run, rules)
			m.checkViewIsNoOlderThanAdmissions(t, action.Run, rules)
		}
		m.writes = append(m.writes, write{action, rules})
	}
	m.confirmations = append(m.confirmations, decision.Confirmations...)
	m.evaluations = append(m.evaluations, decision.Evaluations...)
	m.notes = append(m.notes, decision.Notes...)
}

type luck int

const (
	answered luck = iota
	replyLost
	requestLost
	// blind loses the reply, and the read after it too.
	blind
	// cutShort stores a cancel's mark, and loses the request after it.
	cutShort
	// expired is never sent.
	expired
)

var errTimeout = errors.New("timeout")

// Answer ends the live reads, and some of the writes in their order.
func (m *model) Answer(t *rapid.T) {
	lucks := rapid.SampledFrom([]luck{answered, answered, answered, replyLost, requestLost, blind, cutShort, expired})
	m.answer(t, len(m.writes)-rapid.IntRange(0, len(m.writes)).Draw(t, "writes left"), func() luck { return lucks.Draw(t, "luck") })
}

func (m *model) answer(t *rapid.T, writes int, draw func() luck) {
	for _, confirmation := range m.confirmations {
		var err error
		if draw() == requestLost {
			err = errTimeout
		}
		reading := scheduler.Reading{NamespaceLabels: m.namespace.stored(), Controls: m.controls.stored().index.All()}
		m.cache.RecordConfirmation(confirmation, reading, err, m.now)
	}
	for _, note := range m.notes {
		err := errTimeout
		if stored := m.runs.stored()[note.Run.Name]; draw() != requestLost && passesTests(note.Change.Conditional(note.Run), stored) {
			noted := stored.Clone()
			note.Change.Apply(noted)
			m.store(noted)
			err = nil
		}
		m.cache.RecordNote(note, err, m.now)
	}
	for _, asked := range m.evaluations {
		m.cache.RecordEvaluation(asked, new(asked.Control.Evaluate(asked.Run, asked.Facts)), m.now)
	}
	m.confirmations, m.notes, m.evaluations = nil, nil, nil
	for _, w := range m.writes[:writes] {
		m.send(t, w, draw())
	}
	m.writes = m.writes[writes:]
}

func (m *model) send(t *rapid.T, w write, luck luck) {
	if luck == expired {
		m.cache.RecordUnsent(w.Action)
		return
	}
	var result scheduler.WriteResult
	if w.Reason != scheduler.ReasonRecheck {
		result.Stored, result.Err = m.patch(t, w, luck)
	}
	switch live := m.runs.stored()[w.Run.Name]; {
	case result.Stored != nil:
	case luck == blind:
		result.ReadErr = errTimeout
	case live == nil:
		result.ReadErr = apierrors.NewNotFound(schema.GroupResource{}, w.Run.Name)
	default:
		result.Live = live
	}
	m.cache.RecordWrite(w.Action, result, m.now)
}

// patch is cluster.Client.ChangeRun, and the API server behind it.
func (m *model) patch(t *rapid.T, w write, luck luck) (*run.Run, error) {
	if luck == requestLost {
		return nil, errTimeout
	}
	seen, stored := w.Run, m.runs.stored()[w.Run.Name]
	if mark := w.Change.Mark(seen, m.now); mark != nil && passesTests(run.MarkPatch(seen, mark), stored) {
		m.checkWrite(t, w, stored)
		stored = stored.Clone()
		stored.CancelMark = mark
		m.cancelled.Insert(stored.Name)
		m.store(stored)
		seen = stored
	}
	if luck == cutShort {
		return nil, errTimeout
	}
	if !passesTests(w.Change.Conditional(seen), stored) {
		if luck == answered {
			return nil, apierrors.NewBadRequest("a test failed")
		}
		return nil, errTimeout
	}
	after := m.checkWrite(t, w, stored)
	if after.SpecStatus == run.Cancelled && !after.HasStarted() && after.CancelMark == nil {
		t.Fatalf("%s is stored as Cancelled without its mark", after.Name)
	}
	m.store(after)
	if luck != answered {
		return nil, errTimeout
	}
	return after, nil
}

func passesTests(ops []patch.Op, r *run.Run) bool {
	if r == nil {
		return false
	}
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
