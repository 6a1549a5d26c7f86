package scheduler_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	. "github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

// The model is a cluster with Tekton, users, a webhook that sees everything at once, and one controller.
// That controller's four watches each lag on their own, and its requests are late or fail.
// This file plays the cluster, model_controller_test.go the controller, and model_invariants_test.go judges.

func TestSchedulerKeepsItsInvariants(t *testing.T) {
	seed := flag.Lookup("rapid.seed").Value
	first, _ := strconv.Atoi(seed.String())
	t.Cleanup(func() { _ = seed.Set(strconv.Itoa(first)) })
	for i := range 4 {
		// Each check adds a little to the seed, so these lie far apart.
		name := strconv.Itoa(first + i*1_000_000)
		t.Run("seed "+name, func(t *testing.T) {
			_ = seed.Set(name)
			rapid.Check(t, playModel)
		})
	}
}

func playModel(t *rapid.T) {
	m := newModel(rapid.Bool().Draw(t, "strict"))
	m.EditControl(t)
	t.Repeat(map[string]func(*rapid.T){
		"arrive": m.Arrive, "arrive too": m.Arrive, "user starts": m.UserStarts, "user edits": m.UserEdits,
		"user cancels": m.UserCancels, "delete": m.Delete,
		"tekton acts": m.TektonActs, "pod stops": m.PodStops, "edit control": m.EditControl, "label namespace": m.LabelNamespace,
		"time passes": m.TimePasses, "watches advance": m.WatchesAdvance, "watches advance too": m.WatchesAdvance,
		"reconcile": m.Reconcile, "reconcile too": m.Reconcile, "answer": m.Answer, "answer too": m.Answer, "restart": m.Restart,
	})
	m.drain(t)
}

// watched has every version of one resource. The last is the API server's.
type watched[T any] struct {
	versions []T
	// seen is the version that the controller's informer has.
	seen int
}

func (w *watched[T]) stored() T       { return w.versions[len(w.versions)-1] }
func (w *watched[T]) cached() T       { return w.versions[w.seen] }
func (w *watched[T]) store(version T) { w.versions = append(w.versions, version) }
func (w *watched[T]) advance(n int)   { w.seen = min(w.seen+n, len(w.versions)-1) }

// rule is the model's own idea of a control. One whose name starts with "cluster" applies only to a team's namespaces.
type rule struct {
	key      string
	strategy v1alpha1.Strategy
	limit    int
	mode     v1alpha1.ControlMode
	queue    string
	// cpu is the capacity, or 0. A run asks for its label size, or with doubles for twice that.
	cpu     int
	doubles bool
	// counted changes whenever the control may have stopped counting cpu.
	counted int

	uid        types.UID
	generation int64
	since      time.Time
}

func (r rule) request(size int) int {
	if r.doubles {
		return 2 * size
	}
	return size
}

type controlSet struct {
	rules map[string]rule
	index *concurrency.Index
}

type holder struct {
	run     string
	counted int
}

type model struct {
	now     time.Time
	version int

	runs      watched[map[string]*run.Run]
	pods      watched[map[string]*run.Pod]
	controls  watched[controlSet]
	namespace watched[map[string]string]

	controller

	// arrivals has every run as it arrived, admittedUnder the rules that applied then, and namespaceAtArrival the namespace's version.
	arrivals           []*run.Run
	admittedUnder      map[string]map[string]rule
	namespaceAtArrival map[string]int
	// holds has the cpu that runs were started with.
	holds map[holder]int
	// cancelled has the runs that a user has cancelled, or that usher has marked.
	cancelled sets.Set[string]
}

func newModel(strict bool) *model {
	m := &model{
		now: At(0), admittedUnder: map[string]map[string]rule{}, namespaceAtArrival: map[string]int{},
		cancelled: sets.New[string](), holds: map[holder]int{},
	}
	m.runs.store(map[string]*run.Run{})
	m.pods.store(map[string]*run.Pod{})
	m.controls.store(controlSet{rules: map[string]rule{}, index: Controls()})
	m.namespace.store(map[string]string{v1alpha1.LabelStrict: strconv.FormatBool(strict)})
	m.Restart(nil)
	return m
}

func (m *model) tick() {
	m.version++
	m.now = m.now.Add(10 * time.Millisecond)
}

// with returns a copy in which the entry is replaced, or removed if it is nil.
func with[V any](entries map[string]*V, name string, entry *V) map[string]*V {
	entries = maps.Clone(entries)
	entries[name] = entry
	if entry == nil {
		delete(entries, name)
	}
	return entries
}

func (m *model) store(r *run.Run) {
	m.tick()
	r.ResourceVersion = strconv.Itoa(m.version)
	m.runs.store(with(m.runs.stored(), r.Name, r))
}

func sortedValues[V any](entries map[string]V) []V {
	var values []V
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		values = append(values, entries[name])
	}
	return values
}

// pick returns a copy of some run that meets the condition, or skips the step.
func (m *model) pick(t *rapid.T, condition func(*run.Run) bool) *run.Run {
	runs := slices.DeleteFunc(sortedValues(m.runs.stored()), func(r *run.Run) bool { return !condition(r) })
	if len(runs) == 0 {
		t.Skip("no such run")
	}
	return runs[rapid.IntRange(0, len(runs)-1).Draw(t, "run")].Clone()
}

func (m *model) admit(r *run.Run) {
	facts := concurrency.Facts{Tekton: Current.Tekton, NamespaceLabels: m.namespace.stored()}
	concurrency.Admit(r, facts, m.controls.stored().index, m.now).Change.Apply(r)
	if !r.UserPending() {
		m.arrivals = append(m.arrivals, r)
		m.admittedUnder[r.Name] = applying(m.controls.stored(), m.namespace.stored())
		m.namespaceAtArrival[r.Name] = len(m.namespace.versions) - 1
	}
	m.store(r)
}

func applying(controls controlSet, namespaceLabels map[string]string) map[string]rule {
	rules := maps.Clone(controls.rules)
	if namespaceLabels["team"] == "" {
		delete(rules, "cluster")
	}
	return rules
}

func oneIn(t *rapid.T, n int, what string) bool { return rapid.IntRange(1, n).Draw(t, what) == n }

func (m *model) Arrive(t *rapid.T) {
	value := rapid.SampledFrom([]string{"0", "1"})
	b := PipelineRun(fmt.Sprint("run", m.version)).Label("p="+value.Draw(t, "p"), "q="+value.Draw(t, "q"))
	b.Label(fmt.Sprint("size=", rapid.IntRange(1, 2).Draw(t, "size")))
	b.Created = m.now.Truncate(time.Second)
	if oneIn(t, 6, "pending") {
		b.Spec(run.PipelineRunPending)
	}
	m.admit(b.Run)
}

func (m *model) UserStarts(t *rapid.T) {
	r := m.pick(t, (*run.Run).UserPending)
	r.SpecStatus = run.StatusNone
	m.admit(r)
}

func (m *model) UserEdits(t *rapid.T) {
	m.store(Builder{Run: m.pick(t, func(r *run.Run) bool { return !r.Finished() })}.Label("size=0").Run)
}

func (m *model) UserCancels(t *rapid.T) {
	r := m.pick(t, func(r *run.Run) bool { return !r.Finished() && !r.SpecStatus.Cancels() })
	r.SpecStatus = run.Cancelled
	concurrency.HardenCancel(m.runs.stored()[r.Name], r, "user").Apply(r)
	m.cancelled.Insert(r.Name)
	m.store(r)
}

func (m *model) Delete(t *rapid.T) {
	r := m.pick(t, func(*run.Run) bool { return true })
	m.tick()
	m.runs.store(with(m.runs.stored(), r.Name, nil))
}

func isTektonsTurn(r *run.Run) bool { return !r.Finished() && !r.SpecStatus.Pending() }

func (m *model) TektonActs(t *rapid.T) { m.advance(m.pick(t, isTektonsTurn)) }

// advance starts a run or finishes it. Its pod outlives it.
func (m *model) advance(r *run.Run) {
	if r.HasStarted() || r.SpecStatus != run.StatusNone {
		r.Outcome, r.Completed = run.Failed, m.now
	} else {
		inherited := Builder{Run: r.Clone()}.Label(v1alpha1.LabelPipelineRun+"="+r.Name, v1alpha1.LabelPipelineRunUID+"="+string(r.UID))
		pod := &run.Pod{Namespace: Namespace, Name: r.Name, Owner: run.Owner{Kind: run.TaskRun, UID: r.UID + "-task"}, Labels: inherited.Labels}
		m.pods.store(with(m.pods.stored(), r.Name, pod))
		r.Started = m.now
	}
	m.store(r)
}

func (m *model) PodStops(t *rapid.T) {
	pods := m.pods.stored()
	if len(pods) == 0 {
		t.Skip("no pod")
	}
	m.pods.store(with(pods, rapid.SampledFrom(slices.Sorted(maps.Keys(pods))).Draw(t, "pod"), nil))
}

func (m *model) EditControl(t *rapid.T) {
	m.tick()
	name, rules := rapid.SampledFrom([]string{"a", "b", "cluster"}).Draw(t, "control"), maps.Clone(m.controls.stored().rules)
	r := rule{
		key:      rapid.SampledFrom([]string{"p", "q", "none"}).Draw(t, "key"),
		strategy: rapid.SampledFrom([]v1alpha1.Strategy{"Queue", "Cancel", "Queue", "GracefullyStop"}).Draw(t, "strategy"),
		limit:    rapid.IntRange(1, 3).Draw(t, "limit"),
		mode:     rapid.SampledFrom([]v1alpha1.ControlMode{"Enforce", "Enforce", "Enforce", "Paused", "Audit"}).Draw(t, "mode"),
		uid:      rules[name].uid, generation: rules[name].generation + 1, since: m.now.Truncate(time.Second),
	}
	if r.uid == "" {
		r.uid = types.UID(fmt.Sprint(name, m.version))
	}
	if r.strategy == v1alpha1.StrategyQueue {
		r.queue = rapid.SampledFrom([]string{
			"", "order: NewestFirst", "maxLength: 1", "timeout: 30s", "reserveAfter: 0s", "reserveAfter: 5s",
			"fairShare: {label: q, weights: {'1': 2}}", `order: Priority, priority: "-int(labels.size)"`,
		}).Draw(t, "queue")
		r.cpu, r.doubles = rapid.SampledFrom([]int{4, 5, 0}).Draw(t, "cpu"), rapid.Bool().Draw(t, "doubles")
	}
	r.counted = rules[name].counted
	if r.cpu == 0 || r.mode == v1alpha1.ControlModeAudit || r.counted == 0 {
		r.counted = m.version
	}
	rules[name] = r
	if oneIn(t, 6, "delete") {
		delete(rules, name)
	}
	m.storeRules(rules)
}

func (m *model) storeRules(rules map[string]rule) {
	var controls []*concurrency.Control
	for name, r := range rules {
		spec := fmt.Sprintf("groupBy: [%s], strategy: %s, limit: %d, mode: %s", r.key, r.strategy, r.limit, r.mode)
		if r.queue != "" {
			spec += ", queue: {" + r.queue + "}"
		}
		if r.cpu > 0 {
			spec += fmt.Sprintf(`, capacity: {cpu: %d}, requests: "{'cpu': %d * int(labels.size)}"`, r.cpu, r.request(1))
		}
		if name == "cluster" {
			spec += ", namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}"
		}
		control := concurrency.Compile(Resource(name, spec), m.now)
		control.UID, control.Generation, control.Since = r.uid, r.generation, r.since
		controls = append(controls, control)
	}
	m.controls.store(controlSet{rules: rules, index: concurrency.NewIndex(controls...)})
}

func (m *model) LabelNamespace(*rapid.T) {
	m.tick()
	labels := maps.Clone(m.namespace.stored())
	if labels["team"] == "" {
		labels["team"] = strconv.Itoa(m.version)
	} else {
		delete(labels, "team")
	}
	m.namespace.store(labels)
}

func (m *model) TimePasses(t *rapid.T) {
	m.now = m.now.Add(time.Duration(rapid.IntRange(1, 20).Draw(t, "seconds")) * time.Second)
}

// all is more events than any watch has.
const all = 1 << 20

func (m *model) WatchesAdvance(t *rapid.T) {
	events := rapid.SampledFrom([]int{all, all, 0, 1})
	m.runs.advance(events.Draw(t, "runs"))
	m.pods.advance(events.Draw(t, "pods"))
	m.controls.advance(events.Draw(t, "controls"))
	m.namespace.advance(events.Draw(t, "namespaces"))
}

func (m *model) watchesCatchUp() {
	m.runs.advance(all)
	m.pods.advance(all)
	m.controls.advance(all)
	m.namespace.advance(all)
}
