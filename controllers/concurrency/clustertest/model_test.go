package clustertest_test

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
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/workload"
)

// The model is a cluster of two namespaces with Tekton, users, a webhook that sees everything at once, and the real controller.
// Each of that controller's watches lags on its own, and its requests are late or fail.
// This file plays the cluster, model_controller_test.go the controller's luck, and model_invariants_test.go judges.

func TestMain(m *testing.M) { SeededMain(m, 150, 150) }

func TestControllerKeepsItsInvariants(t *testing.T) {
	seed := flag.Lookup("rapid.seed").Value
	first, _ := strconv.Atoi(seed.String())
	t.Cleanup(func() { _ = seed.Set(strconv.Itoa(first)) })
	for i := range 4 {
		// Each check adds a little to the seed, so these lie far apart.
		name := strconv.Itoa(first + i*1_000_000)
		t.Run("seed "+name, func(outer *testing.T) {
			_ = seed.Set(name)
			rapid.Check(outer, func(t *rapid.T) { newModel(outer, t).play() })
		})
	}
}

func (m *model) play() {
	steps := map[string]func(){
		"arrive": m.arrive, "arrive too": m.arrive, "user starts": m.userStarts, "user edits": m.userEdits,
		"user cancels": m.userCancels, "delete": m.deleteRun, "origin answers": m.originAnswers, "quota changes": m.quotaChanges,
		"tekton acts": m.tektonActs, "pod stops": m.podStops, "edit control": m.editControl, "label namespace": m.labelNamespace,
		"time passes": m.timePasses, "watches advance": m.watchesAdvance, "watches advance too": m.watchesAdvance,
		"reconcile": m.reconcile, "reconcile too": m.reconcile, "answer": m.answer, "answer too": m.answer, "restart": m.FailOver,
	}
	actions := map[string]func(*rapid.T){}
	for name, step := range steps {
		actions[name] = func(*rapid.T) {
			m.Pass(10 * time.Millisecond)
			step()
		}
	}
	m.editControl()
	m.t.Repeat(actions)
	m.drain()
}

var namespaces = []string{Namespace, Namespace, "other"}

// rule is the model's own idea of a control. The one called "cluster" applies to the namespaces of teams, and the others to Namespace.
type rule struct {
	spec     string
	key      string
	strategy v1alpha1.Strategy
	limit    int
	mode     v1alpha1.ControlMode
	queue    string
	spans    bool
	// cpu is the capacity, or 0. A run asks for its label size, or with doubles for twice that.
	cpu     int
	doubles bool
	// edition changes with each edit, and counted whenever the control begins to count cpu, or may have stopped.
	edition, counted int
	since            time.Time
}

func (r rule) request(size int) int {
	if r.doubles {
		return 2 * size
	}
	return size
}

type rules map[string]rule

// in returns the rules that apply to a namespace with these labels.
func (all rules) in(namespace string, labels map[string]string) rules {
	applying := maps.Clone(all)
	maps.DeleteFunc(applying, func(name string, _ rule) bool {
		return name == "cluster" && labels["team"] == "" || name != "cluster" && namespace != Namespace
	})
	return applying
}

type model struct {
	*clustertest.Cluster

	t      *rapid.T
	strict bool
	serial int

	rulesOf map[*concurrency.Index]rules
	// pipelines are by the run's name.
	pipelines map[string]*definition.Definition
	// view is what the controller had when it decided on the job that is running.
	view *view

	// arrivals has every run as it arrived. admittedUnder and startedUnder have the rules that applied to it then.
	arrivals                    []*run.Run
	admittedUnder, startedUnder map[string]rules
	// relabelled has the runs whose namespace has been labelled since they arrived.
	relabelled sets.Set[string]
	// holds has the cpu that runs were started with.
	holds map[holder]int
	// cancelled has the runs that a user has cancelled, or that usher has marked.
	cancelled sets.Set[string]
	// hasFailed has the runs to which a write has failed. Their release may be sent again without a look at the quota.
	hasFailed sets.Set[string]
}

type holder struct {
	run     string
	counted int
}

func newModel(outer *testing.T, t *rapid.T) *model { //nolint:thelper // The cluster takes the one, and the checks the other.
	m := &model{
		Cluster: clustertest.New(outer), t: t, strict: rapid.Bool().Draw(t, "strict"), rulesOf: map[*concurrency.Index]rules{},
		pipelines: map[string]*definition.Definition{}, admittedUnder: map[string]rules{}, startedUnder: map[string]rules{},
		relabelled: sets.New[string](), cancelled: sets.New[string](), hasFailed: sets.New[string](), holds: map[holder]int{},
	}
	for _, name := range namespaces {
		m.LabelNamespace(name, m.strictLabel())
	}
	m.storeRules(rules{})
	m.Runs.Lags, m.Pods.Lags, m.Controls.Lags, m.Namespaces.Lags = true, true, true, true
	m.Pipelines.Lags, m.Fetches.Lags, m.Quotas.Lags = true, true, true
	m.OnWrite = m.checkWrite
	return m
}

func (m *model) strictLabel() string {
	return v1alpha1.LabelStrict + "=" + strconv.FormatBool(m.strict)
}

func (m *model) rules() rules { return m.rulesOf[m.Controls.Get("", "")] }

func (m *model) next() int {
	m.serial++
	return m.serial
}

// label is the run's own, or its Pipeline's.
func (m *model) label(r *run.Run, key string) string {
	if value, found := r.Labels[key]; found || m.pipelines[r.Name] == nil {
		return value
	}
	return m.pipelines[r.Name].Labels[key]
}

func oneOf[T any](m *model, what string, values ...T) T {
	return rapid.SampledFrom(values).Draw(m.t, what)
}

func (m *model) oneIn(n int, what string) bool { return rapid.IntRange(1, n).Draw(m.t, what) == n }

// pick returns a copy of some run that meets the condition, or skips the step.
func (m *model) pick(condition func(*run.Run) bool) *run.Run {
	runs := slices.DeleteFunc(m.Runs.All(), func(r *run.Run) bool { return !condition(r) })
	if len(runs) == 0 {
		m.t.Skip("no such run")
	}
	return runs[rapid.IntRange(0, len(runs)-1).Draw(m.t, "run")].Clone()
}

func (m *model) admit(r *run.Run) {
	m.Admit(r)
	if !r.UserPending() {
		m.arrivals = append(m.arrivals, r)
		m.admittedUnder[r.Name] = m.rules().in(r.Namespace, m.Namespaces.Get("", r.Namespace).Labels)
		m.relabelled.Delete(r.Name)
	}
}

func (m *model) arrive() {
	b := PipelineRun(fmt.Sprint("run", m.next())).In(oneOf(m, "namespace", namespaces...))
	b.Label("q="+oneOf(m, "q", "0", "1"), "size="+oneOf(m, "size", "1", "2"))
	b.Created = m.Now().Truncate(time.Second)
	p := "p=" + oneOf(m, "p", "0", "1")
	switch oneOf(m, "pipeline", "inline", "inline", "local", "remote") {
	case "inline":
		b.Label(p)
	case "local":
		b.Ref, m.pipelines[b.Name] = &run.Ref{Name: b.Name}, &definition.Definition{Namespace: b.Namespace, Name: b.Name, Revision: b.Name}
		m.pipelines[b.Name].Labels = Pairs(p)
		m.Pipelines.Put(m.pipelines[b.Name])
	case "remote":
		b.Ref, m.pipelines[b.Name] = &run.Ref{Resolver: "git"}, &definition.Definition{Name: b.Name, Labels: Pairs(p)}
	}
	if m.oneIn(3, "claim") {
		b.Template("data")
	}
	if m.oneIn(6, "pending") {
		b.Spec(run.PipelineRunPending)
	}
	m.admit(b.Run)
}

func (m *model) userStarts() {
	r := m.pick((*run.Run).UserPending)
	r.SpecStatus = run.StatusNone
	m.admit(r)
}

func (m *model) userEdits() {
	m.Store(Builder{Run: m.pick(func(r *run.Run) bool { return !r.Finished() })}.Label("size=0").Run)
}

func (m *model) userCancels() {
	r := m.pick(func(r *run.Run) bool { return !r.Finished() && !r.SpecStatus.Cancels() })
	r.SpecStatus = run.Cancelled
	concurrency.HardenCancel(m.Run(r.Name), r, "user").Apply(r)
	m.cancelled.Insert(r.Name)
	m.Store(r)
}

func (m *model) deleteRun() { m.Delete(m.pick(func(*run.Run) bool { return true }).Name) }

func (m *model) isBeingFetched(r *run.Run) bool {
	request := m.Fetches.Get(r.Namespace, r.Name)
	return request != nil && request.Outcome() == run.Unfinished
}

func (m *model) originAnswers() {
	name := m.pick(m.isBeingFetched).Name
	if m.oneIn(4, "fails") {
		m.Fetch(name, nil)
	} else {
		m.Fetch(name, m.pipelines[name])
	}
}

func (m *model) quotaChanges() {
	m.SetClaimQuota(oneOf(m, "namespace", namespaces...), 2, oneOf(m, "free", 0, 1, 2))
}

func isTektonsTurn(r *run.Run) bool {
	return !r.Finished() && !r.SpecStatus.Pending() && (!r.Held() || !r.Resolved)
}

func (m *model) tektonActs() { m.advance(m.pick(isTektonsTurn)) }

// advance starts a run or finishes it. Its pod outlives it.
func (m *model) advance(r *run.Run) {
	if r.HasTasks || r.SpecStatus != run.StatusNone {
		m.Finish(r.Name)
		return
	}
	if !r.Resolved {
		r.Labels["p"], r.Started, r.Resolved = m.label(r, "p"), m.Now(), true
	}
	if r.HasTasks = !r.GateIsClosed(); r.HasTasks {
		inherited := Builder{Run: r.Clone()}.Label(v1alpha1.LabelPipelineRun+"="+r.Name, v1alpha1.LabelPipelineRunUID+"="+string(r.UID))
		m.Pods.Put(&workload.Pod{
			Namespace: r.Namespace, Name: r.Name, UID: types.UID(r.Name + "-pod"), Labels: inherited.Labels,
			Owner: run.Owner{Kind: run.TaskRun, UID: r.UID + "-task"},
		})
	}
	m.Store(r)
}

func (m *model) podStops() {
	pods := m.Pods.All()
	if len(pods) == 0 {
		m.t.Skip("no pod")
	}
	pod := pods[rapid.IntRange(0, len(pods)-1).Draw(m.t, "pod")]
	m.Pods.Remove(pod.Namespace, pod.Name)
}

func (m *model) editControl() {
	name, all := oneOf(m, "control", "a", "b", "cluster"), maps.Clone(m.rules())
	r := rule{
		key:      oneOf(m, "key", "p", "q", "none"),
		strategy: oneOf[v1alpha1.Strategy](m, "strategy", "Queue", "Cancel", "Queue", "GracefullyStop"),
		limit:    oneOf(m, "limit", 1, 2, 3),
		mode:     oneOf[v1alpha1.ControlMode](m, "mode", "Enforce", "Enforce", "Enforce", "Paused", "Audit"),
		edition:  m.next(), counted: all[name].counted, since: m.Now().Truncate(time.Second),
	}
	if r.strategy == v1alpha1.StrategyQueue {
		r.queue = oneOf(m, "queue", "", "order: NewestFirst", "maxLength: 1", "timeout: 30s", "reserveAfter: 0s", "reserveAfter: 5s",
			"fairShare: {label: q, weights: {'1': 2}}", `order: Priority, priority: "-int(labels.size)"`, "waitForQuota: true, reserveAfter: 5s")
		r.cpu, r.doubles = oneOf(m, "cpu", 4, 5, 0), m.oneIn(2, "doubles")
		r.spans = name == "cluster" && r.queue != "maxLength: 1" && m.oneIn(2, "spans")
	}
	if r.cpu == 0 || r.mode == v1alpha1.ControlModeAudit || all[name].cpu == 0 {
		r.counted = r.edition
	}
	if r.spec = r.specOf(name); r.spec != all[name].spec {
		all[name] = r
	}
	if m.oneIn(6, "delete") {
		delete(all, name)
	}
	m.storeRules(all)
}

func (r rule) specOf(name string) string {
	spec := fmt.Sprintf("%s: groupBy: [%s], strategy: %s, limit: %d, mode: %s", name, r.key, r.strategy, r.limit, r.mode)
	if r.queue != "" {
		spec += ", queue: {" + r.queue + "}"
	}
	if r.cpu > 0 {
		spec += fmt.Sprintf(`, capacity: {cpu: %d}, requests: "{'cpu': %d * int(labels.size)}"`, r.cpu, r.request(1))
	}
	if name == "cluster" {
		spec += ", namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}"
	}
	if r.spans {
		spec += ", scope: Cluster"
	}
	return spec
}

func (m *model) storeRules(all rules) {
	var specs []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		specs = append(specs, all[name].spec)
	}
	m.SetControls(specs...)
	m.rulesOf[m.Controls.Get("", "")] = all
}

func (m *model) labelNamespace() {
	name, labels := oneOf(m, "namespace", namespaces...), []string{m.strictLabel()}
	if m.Namespaces.Get("", name).Labels["team"] == "" {
		labels = append(labels, fmt.Sprint("team=", m.next()))
	}
	m.LabelNamespace(name, labels...)
	for _, r := range m.arrivals {
		if r.Namespace == name {
			m.relabelled.Insert(r.Name)
		}
	}
}

func (m *model) timePasses() {
	m.Pass(time.Duration(rapid.IntRange(1, 20).Draw(m.t, "seconds")) * time.Second)
}
