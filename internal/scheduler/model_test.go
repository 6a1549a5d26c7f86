package scheduler_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	. "github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// view is the runs, and the pods by their run's name, as the API server or a cache has them.
type view struct {
	runs map[string]*run.Run
	pods map[string]*run.Pod
}

func (v view) clone() view { return view{maps.Clone(v.runs), maps.Clone(v.pods)} }

// rule is the model's own idea of a control.
type rule struct {
	key      string
	strategy v1alpha1.Strategy
	limit    int
	mode     v1alpha1.ControlMode
	queue    string
	since    time.Time
}

// model is a cluster with Tekton, users, and one controller whose cache lags and whose writes fail.
type model struct {
	now     time.Time
	version int
	truth   view
	// backlog has the states that the cache has yet to go through.
	backlog     []view
	cache       view
	rules       map[string]rule
	index       *concurrency.Index
	assumeCache *scheduler.AssumeCache
	// arrivals has every run as it arrived.
	arrivals []*run.Run
	// cancelled has the runs that a user has cancelled, or that usher has marked.
	cancelled sets.Set[string]
}

func newModel() *model {
	empty := view{map[string]*run.Run{}, map[string]*run.Pod{}}
	return &model{now: At(0), truth: empty, cache: empty.clone(), rules: map[string]rule{}, index: Controls(), assumeCache: scheduler.NewAssumeCache(), cancelled: sets.New[string]()}
}

func (m *model) publish() {
	m.now = m.now.Add(10 * time.Millisecond)
	m.backlog = append(m.backlog, m.truth.clone())
}

func (m *model) store(r *run.Run) {
	m.version++
	r.ResourceVersion = strconv.Itoa(m.version)
	m.truth.runs[r.Name] = r
	m.publish()
}

// pick returns a copy of some run that meets the condition, or skips the step.
func (m *model) pick(t *rapid.T, condition func(*run.Run) bool) *run.Run {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(m.truth.runs)), func(name string) bool { return !condition(m.truth.runs[name]) })
	if len(names) == 0 {
		t.Skip("no such run")
	}
	return m.truth.runs[rapid.SampledFrom(names).Draw(t, "run")].Clone()
}

func (m *model) admit(r *run.Run) {
	concurrency.Admit(r, Current, m.index, m.now).Change.Apply(r)
	if !r.UserPending() {
		m.arrivals = append(m.arrivals, r)
	}
	m.store(r)
}

func (m *model) Arrive(t *rapid.T) {
	value := rapid.SampledFrom([]string{"0", "1"})
	b := PipelineRun(fmt.Sprint("run", m.version)).Label("p="+value.Draw(t, "p"), "q="+value.Draw(t, "q"))
	if b.Created = m.now.Truncate(time.Second); rapid.IntRange(0, 5).Draw(t, "parked") == 5 {
		b.Spec(run.PipelineRunPending)
	}
	m.admit(b.Run)
}

func (m *model) Unpark(t *rapid.T) {
	r := m.pick(t, (*run.Run).UserPending)
	r.SpecStatus = run.StatusNone
	m.admit(r)
}

func (m *model) UserCancels(t *rapid.T) {
	r := m.pick(t, func(r *run.Run) bool { return !r.Finished() && !r.SpecStatus.Cancels() })
	r.SpecStatus = run.Cancelled
	concurrency.HardenCancel(m.truth.runs[r.Name], r, "user").Apply(r)
	m.cancelled.Insert(r.Name)
	m.store(r)
}

func (m *model) Delete(t *rapid.T) {
	delete(m.truth.runs, m.pick(t, func(*run.Run) bool { return true }).Name)
	m.publish()
}

func (m *model) TektonActs(t *rapid.T) {
	m.advance(m.pick(t, func(r *run.Run) bool { return !r.Finished() && !r.SpecStatus.Pending() }))
}

// advance starts a run or finishes it. Its pod outlives it.
func (m *model) advance(r *run.Run) {
	if r.HasStarted() || r.SpecStatus != run.StatusNone {
		r.Outcome, r.Completed = run.Failed, m.now
	} else {
		labels := Builder{Run: r.Clone()}.Label(v1alpha1.LabelPipelineRun+"="+r.Name, v1alpha1.LabelPipelineRunUID+"="+string(r.UID)).Labels
		m.truth.pods[r.Name] = &run.Pod{Namespace: Namespace, Owner: run.Owner{Kind: run.TaskRun, UID: r.UID + "-task"}, Labels: labels}
		r.Started = m.now
	}
	m.store(r)
}

func (m *model) PodStops(t *rapid.T) {
	if len(m.truth.pods) == 0 {
		t.Skip("no pod")
	}
	delete(m.truth.pods, rapid.SampledFrom(slices.Sorted(maps.Keys(m.truth.pods))).Draw(t, "pod"))
	m.publish()
}

func (m *model) EditControl(t *rapid.T) {
	name := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "control")
	r := rule{
		key:      rapid.SampledFrom([]string{"p", "q", "none"}).Draw(t, "key"),
		strategy: rapid.SampledFrom([]v1alpha1.Strategy{"Queue", "Cancel", "Queue", "GracefullyStop"}).Draw(t, "strategy"),
		limit:    rapid.IntRange(1, 3).Draw(t, "limit"),
		mode:     rapid.SampledFrom([]v1alpha1.ControlMode{"Enforce", "Enforce", "Enforce", "Paused", "Audit"}).Draw(t, "mode"),
		since:    m.now.Truncate(time.Second),
	}
	if r.strategy == v1alpha1.StrategyQueue {
		r.queue = rapid.SampledFrom([]string{"", "queue: {order: NewestFirst}", "queue: {maxLength: 1}", "queue: {timeout: 30s}"}).Draw(t, "queue")
	}
	if m.rules[name] = r; rapid.IntRange(0, 5).Draw(t, "delete") == 5 {
		delete(m.rules, name)
	}
	m.compile()
}

func (m *model) compile() {
	var controls []*concurrency.Control
	for name, r := range m.rules {
		control := concurrency.Compile(Resource(name, fmt.Sprintf("groupBy: [%s], strategy: %s, limit: %d, mode: %s, %s", r.key, r.strategy, r.limit, r.mode, r.queue)), m.now)
		control.Since = r.since
		controls = append(controls, control)
	}
	m.index = concurrency.NewIndex(controls...)
}

func (m *model) TimePasses(t *rapid.T) {
	m.now = m.now.Add(time.Duration(rapid.IntRange(1, 20).Draw(t, "seconds")) * time.Second)
}

func (m *model) CacheAdvances(t *rapid.T) {
	m.deliver(rapid.IntRange(0, len(m.backlog)).Draw(t, "events"))
}

func (m *model) deliver(n int) {
	if n > 0 {
		m.cache, m.backlog = m.backlog[n-1], m.backlog[n:]
	}
}

// Restart loses the ledger. A new leader first waits for its cache.
func (m *model) Restart(*rapid.T) {
	m.assumeCache = scheduler.NewAssumeCache()
	m.deliver(len(m.backlog))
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
)

func (m *model) Reconcile(t *rapid.T) {
	m.reconcile(t, func() luck {
		return rapid.SampledFrom([]luck{answered, answered, replyLost, requestLost, blind, cutShort}).Draw(t, "luck")
	})
}

func (m *model) reconcile(t *rapid.T, draw func() luck) {
	var unfinished []*run.Run
	for _, name := range slices.Sorted(maps.Keys(m.cache.runs)) {
		if r := m.cache.runs[name]; !r.Finished() {
			unfinished = append(unfinished, r)
		}
	}
	runs := m.assumeCache.Overlay(unfinished)
	dependents := scheduler.FindDependents(runs, slices.Collect(maps.Values(m.cache.pods)), func(_ string, owner run.Owner) *run.Run { return m.cache.runs[owner.Name] }, m.now)
	w := scheduler.Snapshot{Now: m.now, Index: m.index, HasActiveDependents: dependents.HasActiveDependents, Assumed: sets.New[types.UID](), Backoff: sets.New[types.UID]()}
	for _, r := range append(runs, dependents.Finished...) {
		w.Runs = append(w.Runs, scheduler.NewRunInfo(r, concurrency.Assign(r, Current, m.index)))
	}
	for _, r := range dependents.Tombstones {
		w.Runs = append(w.Runs, scheduler.NewRunInfo(r, concurrency.AssignTombstone(r, Current, m.index)))
	}
	for _, action := range m.assumeCache.Inform(&w) {
		m.write(t, action, draw(), false)
	}
	for _, action := range scheduler.Schedule(w).Actions {
		m.write(t, action, draw(), true)
	}
}

// write is the controller's patch. One that is sent again was judged when it was planned.
func (m *model) write(t *rapid.T, action scheduler.Action, outcome luck, planned bool) {
	name, err := action.Run.Name, errors.New("timeout")
	if planned && action.Starts() {
		m.checkRoom(t, action.Run)
	}
	seen := action.Run
	if mark, stored := action.Change.Mark(seen, m.now), m.truth.runs[name]; mark != nil && outcome != requestLost && stored != nil && passesTests(run.MarkPatch(seen, mark), stored) {
		after := stored.Clone()
		action.Change.Apply(after)
		m.checkWrite(t, action, stored, after)
		seen = stored.Clone()
		seen.CancelMark = mark
		m.cancelled.Insert(name)
		m.store(seen)
	}
	if stored := m.truth.runs[name]; outcome != requestLost && outcome != cutShort && stored != nil && passesTests(action.Change.Conditional(seen), stored) {
		after := stored.Clone()
		action.Change.Apply(after)
		m.checkWrite(t, action, stored, after)
		if after.SpecStatus == run.Cancelled && !after.HasStarted() && after.CancelMark == nil {
			t.Fatalf("%s is stored as Cancelled without its mark", name)
		}
		if m.store(after); outcome == answered {
			m.assumeCache.Stored(after)
			return
		}
	} else if outcome == answered {
		err = apierrors.NewBadRequest("a test failed")
	}
	var readErr error
	if outcome == blind {
		readErr = err
	} else if m.truth.runs[name] == nil {
		readErr = apierrors.NewNotFound(schema.GroupResource{}, name)
	}
	m.assumeCache.Failed(action, err, m.truth.runs[name], readErr, m.now)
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

// checkRoom is invariant 1. A run that started unheld counts once the controller could have seen it.
func (m *model) checkRoom(t *rapid.T, starting *run.Run) {
	for name, rule := range m.rules {
		occupants := sets.New[string]()
		for _, r := range m.truth.runs {
			seen := m.cache.runs[r.Name] != nil && m.cache.runs[r.Name].SpecStatus == run.StatusNone
			if going := !r.Finished() && (r.SpecStatus == run.StatusNone || r.HasStarted()); going && (r.Released() || seen) && r.Labels[rule.key] == starting.Labels[rule.key] {
				occupants.Insert(r.Name)
			}
		}
		for owner, pod := range m.truth.pods {
			if m.cache.pods[owner] != nil && pod.Labels[rule.key] == starting.Labels[rule.key] {
				occupants.Insert(owner)
			}
		}
		if rule.mode == v1alpha1.ControlModePaused || rule.mode == v1alpha1.ControlModeEnforce && len(occupants.Delete(starting.Name)) >= rule.limit {
			t.Fatalf("%s starts under control %s (%+v), beside %v", starting.Name, name, rule, sets.List(occupants))
		}
	}
}

// checkWrite is invariants 2, 3, 5, 6, 7 and 10.
func (m *model) checkWrite(t *rapid.T, action scheduler.Action, before, after *run.Run) {
	switch {
	case before.UserPending() && !before.CancelRequested() || before.SpecStatus.Cancels():
		t.Fatalf("usher wrote to %s, whose spec.status was its user's %s", before.Name, before.SpecStatus)
	case action.Starts() && before.CancelRequested():
		t.Fatalf("%s is started after its user cancelled it", before.Name)
	case action.Starts(), m.cancelled.Has(before.Name):
		return
	case before.Held() && after.SpecStatus != run.Cancelled, !before.Held() && !before.HasStarted():
		t.Fatalf("%s is cancelled with %s before it has started", before.Name, after.SpecStatus)
	case after.Annotations[v1alpha1.AnnotationCancelledBy] == "":
		t.Fatalf("%s is cancelled without a reason", before.Name)
	}
	for _, rule := range m.rules {
		newer := slices.DeleteFunc(slices.Clone(m.arrivals), func(r *run.Run) bool {
			return r.Labels[rule.key] != before.Labels[rule.key] || !r.Arrived().After(before.Arrived())
		})
		superseded := rule.strategy != v1alpha1.StrategyQueue && len(newer) >= rule.limit && (before.Held() || !newer[len(newer)-1].Arrived().Before(rule.since))
		trimmed := before.Held() && (rule.queue == "queue: {maxLength: 1}" && len(newer) > 0 || rule.queue == "queue: {timeout: 30s}" && m.now.Sub(before.Arrived()) >= 30*time.Second)
		if rule.mode == v1alpha1.ControlModeEnforce && (superseded || trimmed) {
			return
		}
	}
	t.Fatalf("no control has cause to cancel %s: %s", before.Name, action.Message)
}

// drain is invariant 4: with the faults over and nothing paused, no run stays held.
func (m *model) drain(t *rapid.T) {
	maps.DeleteFunc(m.rules, func(_ string, r rule) bool { return r.mode == v1alpha1.ControlModePaused })
	m.compile()
	for range 3*len(m.truth.runs) + 3 {
		m.now = m.now.Add(10 * time.Second)
		clear(m.truth.pods)
		m.publish()
		m.deliver(len(m.backlog))
		m.reconcile(t, func() luck { return answered })
		for _, name := range slices.Sorted(maps.Keys(m.truth.runs)) {
			if r := m.truth.runs[name]; !r.Finished() && !r.SpecStatus.Pending() {
				m.advance(r.Clone())
			}
		}
	}
	for _, r := range m.truth.runs {
		if r.Held() || r.Cancelling() {
			t.Fatalf("%s is stranded", r.Name)
		}
	}
}

// The invariants are checked at every write, which is the only step of usher's that can break one.
func TestSchedulerKeepsItsInvariants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel()
		m.EditControl(t)
		t.Repeat(map[string]func(*rapid.T){
			"arrive": m.Arrive, "arrive too": m.Arrive, "reconcile": m.Reconcile, "reconcile too": m.Reconcile,
			"cache advances": m.CacheAdvances, "cache advances too": m.CacheAdvances, "tekton acts": m.TektonActs, "pod stops": m.PodStops,
			"unpark": m.Unpark, "user cancels": m.UserCancels, "delete": m.Delete, "edit control": m.EditControl, "time passes": m.TimePasses, "restart": m.Restart,
		})
		m.drain(t)
	})
}
