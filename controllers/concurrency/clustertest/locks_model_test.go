package clustertest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

// This model has the same lagging watches and failing requests as the other, and runs with pipelines.
// The controls x and z lock sections, and x has named slots and a pause. The control ship locks child pipelines,
// and pool lends its slots. It judges in hindsight, so it need not know when usher may free a slot.

type locksModel struct {
	*model

	// inOneOrder is true if all pipelines take their locks in one order, and nothing else can make a circle.
	inOneOrder bool
	limit      int
	order      string
	// step counts the writes. spans has each run's use of each lock, by the lock and the run.
	step  int
	spans map[string]map[types.UID]*span
	// going has the span of each locked task or child that was going at the last look.
	going map[string]*span
}

// span is from the start of a run's first task under a lock to the end of its last.
type span struct {
	from, to int
	name     string
}

const pauseFrom, pauseUntil = 60, 90

func TestLocksKeepTheirInvariants(outer *testing.T) {
	var sections, deadlocks, loans int
	rapid.Check(outer, func(t *rapid.T) {
		m := &locksModel{
			model: newModel(outer, t), spans: map[string]map[types.UID]*span{"x": {}, "z": {}, "ship": {}}, going: map[string]*span{},
		}
		m.inOneOrder, m.limit, m.OnWrite = m.oneIn(2, "in one order"), oneOf(m.model, "limit", 1, 1, 2), m.checkLockWrite
		if m.order = "reserveAfter: 5s"; !m.inOneOrder {
			m.order = oneOf(m.model, "order", m.order, "reserveAfter: 0s")
		}
		m.ChildLabels = map[string]map[string]string{"ship": Pairs("ships=yes")}
		m.OverlooksChildren = m.oneIn(2, "overlooks children")
		m.editSlots()
		m.Controls.Deliver(clustertest.All)
		m.playLocks()
		m.drainLocks()
		m.checkSpans()
		sections, deadlocks = sections+len(m.spans["x"]), deadlocks+m.cancelled.Len()
		loans += len(slices.DeleteFunc(m.Runs.All(), func(r *run.Run) bool { return !r.CreatedBy.IsPod() }))
	})
	if min(sections, deadlocks, loans) < 10 {
		outer.Errorf("the cases have only %d sections, %d deadlocks and %d created runs", sections, deadlocks, loans)
	}
}

func (m *locksModel) playLocks() {
	steps := []func(){
		m.tektonAdvances, m.tektonAdvances, m.tektonAdvances, m.reconcile, m.reconcile, m.reconcile, m.answer, m.answer, m.answer,
		m.watchesAdvance, m.watchesAdvance, m.watchesAdvance, m.taskEnds, m.taskEnds, m.arriveWithPipeline, m.somethingRare,
	}
	for range 3 {
		m.arriveWithPipeline()
	}
	for _, step := range rapid.SliceOfN(rapid.IntRange(0, len(steps)-1), 120, 120).Draw(m.t, "steps") {
		m.Pass(10 * time.Millisecond)
		steps[step]()
		m.noteEnds()
	}
}

func (m *locksModel) editSlots() {
	names := []string{"a", "b", "c"}
	first := oneOf(m.model, "first name", 0, 1)
	pause := fmt.Sprintf("pauses: [{from: %q, until: %q}]", At(pauseFrom).Format(time.RFC3339), At(pauseUntil).Format(time.RFC3339))
	section := func(name, more string) string {
		return fmt.Sprintf("%[1]s: runKind: TaskRun, strategy: Queue, slotPer: PipelineRun, queue: {%[2]s}, %[3]s, selector: "+
			"{matchExpressions: [{key: tekton.dev/pipelineTask, operator: In, values: [%[1]s1, %[1]s2]}]}", name, m.order, more)
	}
	m.SetControls(section("x", "slots: ["+strings.Join(names[first:first+m.limit], ", ")+"], "+pause), section("z", "limit: 1"),
		"ship: strategy: Queue, selector: {matchLabels: {ships: 'yes'}}", "pool: strategy: Queue, limit: 3, queue: {lend: true}",
		"tasks: runKind: TaskRun, strategy: Queue, limit: 3, queue: {"+oneOf(m.model, "tasks", "reserveAfter: 0s", "reserveAfter: 1s")+"}")
}

func (m *locksModel) arriveWithPipeline() {
	names := []string{"x1", "work", "z1", "ship", "z2", "x2"}
	if !m.inOneOrder {
		names = rapid.Permutation(names).Draw(m.t, "tasks")
	}
	var tasks []string
	for i, name := range names {
		task := "name: " + name
		if i > 0 {
			task += ", runAfter: [" + names[i-1] + "]"
		}
		switch {
		case name == "ship":
			task += ", pipelineSpec: {tasks: [{name: " + oneOf(m.model, "nested", "nested", "z1") + ", taskSpec: {}}]}"
		case name == "z2" && m.oneIn(4, "matrix"):
			task += ", matrix: {params: [{name: shard, value: [a, b]}]}"
		}
		tasks = append(tasks, "{"+task+"}")
	}
	spec := "tasks: [" + strings.Join(tasks, ", ") + "]"
	if m.oneIn(3, "finally") {
		spec = fmt.Sprintf("tasks: [%s], finally: [{name: %s}]", strings.Join(tasks[:len(tasks)-1], ", "),
			strings.Replace(names[len(names)-1], "ship", "report", 1))
	}
	m.Submit(m.Script(PipelineRun(fmt.Sprint("run", m.next())), spec))
}

// some returns a run that meets the condition, or nil.
func (m *locksModel) some(condition func(*run.Run) bool) *run.Run {
	if runs := slices.DeleteFunc(m.Runs.All(), func(r *run.Run) bool { return !condition(r) }); len(runs) > 0 {
		return oneOf(m.model, "run", runs...)
	}
	return nil
}

func isRunning(r *run.Run) bool { return r.Resolved && !r.Finished() }

// endsByItself is true of a task, and of a created run, which has none.
func endsByItself(r *run.Run) bool {
	return isRunning(r) && (r.Kind == run.TaskRun || r.CreatedBy.IsPod())
}

func (m *locksModel) tektonAdvances() {
	for _, r := range m.Runs.All() {
		if m.Advance(r.Name); r.CreatedBy.IsPod() && !r.Resolved && !r.SpecStatus.Pending() {
			m.Resolve(r.Name)
		}
	}
}

// taskEnds leaves alone a task that waits for a run which it has created.
func (m *locksModel) taskEnds() {
	for _, r := range m.Runs.All() {
		isAwaited := func(other *run.Run) bool {
			return other.CreatedBy == run.ByPod(Namespace, r.PodName) && !other.Finished()
		}
		if endsByItself(r) && !slices.ContainsFunc(m.Runs.All(), isAwaited) {
			m.Finish(r.Name)
		}
	}
}

func (m *locksModel) somethingRare() {
	root := m.some(func(r *run.Run) bool {
		return isRunning(r) && r.Kind == run.PipelineRun && r.CreatedBy == "" && !r.SpecStatus.Cancels()
	})
	task := m.some(func(r *run.Run) bool { return isRunning(r) && r.Kind == run.TaskRun })
	switch what := oneOf(m.model, "event", "create", "failover", "time", "edit", "fail", "cancel", "next", "create"); {
	case what == "failover":
		m.FailOver()
	case what == "time":
		m.timePasses()
	case what == "edit":
		m.editSlots()
	case what == "fail" && task != nil:
		m.Fail(task.Name)
	case what == "create" && task != nil:
		m.Submit(PipelineRun(fmt.Sprint("created", m.next())).With(func(r *run.Run) { r.CreatedBy = run.ByPod(Namespace, task.PodName) }))
	case what == "cancel" && root != nil:
		m.Store(m.Copy(root.Name).Spec(oneOf(m.model, "status", run.Cancelled, run.CancelledRunFinally)).Run)
	case what == "next" && root != nil:
		root = root.Clone()
		concurrency.PutFirst(root, m.Now(), "admin").Apply(root)
		m.Store(root)
	}
}

func (m *locksModel) rootOf(r *run.Run) *run.Run {
	for r.IsChild() {
		r = m.Run(r.Parent.Name)
	}
	return r
}

func (m *locksModel) checkLockWrite(w clustertest.Write) {
	r := w.After
	m.step++
	if w.Cancels() && !r.IsChild() {
		if m.cancelled.Insert(r.Name); m.inOneOrder {
			m.t.Fatalf("%s is cancelled, although all runs take their locks in one order: %s", r.Name, r.Annotations[v1alpha1.AnnotationCancelledBy])
		}
	}
	if !w.Starts() {
		return
	}
	if r.Kind == run.PipelineRun && !r.IsChild() {
		m.checkPool(r)
	}
	lock, owner := strings.TrimRight(r.Labels[v1alpha1.LabelPipelineTask], "12"), m.rootOf(r).UID
	if m.spans[lock] == nil {
		return
	}
	name, own := r.Annotations[v1alpha1.AnnotationSlotPrefix+lock], m.spans[lock][owner]
	if own == nil {
		own = &span{from: m.step, name: name}
		if isPaused := !m.Now().Before(At(pauseFrom)) && m.Now().Before(At(pauseUntil)); isPaused && lock == "x" {
			m.t.Fatalf("%s takes its slot in a pause", r.Name)
		}
	}
	if name != own.name || lock == "x" && name == "" {
		m.t.Fatalf("%s has the name %q, and its run %q", r.Name, name, own.name)
	}
	m.spans[lock][owner], m.going[r.Name], own.to = own, own, m.step
}

// checkPool counts a creator and one of the runs that it has created as one.
func (m *locksModel) checkPool(starting *run.Run) {
	running := append(slices.DeleteFunc(m.Runs.All(), func(r *run.Run) bool {
		goesOn := func(below *run.Run) bool { return m.rootOf(below) == r && !below.HasEnded() }
		return r.Kind != run.PipelineRun || r.IsChild() || !r.Released() || r.Finished() || !slices.ContainsFunc(m.Runs.All(), goesOn)
	}), starting)
	slots, isBorrower := len(running), false
	for _, creator := range m.Runs.All() {
		isCreated := func(r *run.Run) bool {
			return strings.HasPrefix(string(r.CreatedBy), "pod:"+Namespace+"/"+creator.Name+"-")
		}
		if !creator.IsChild() && slices.ContainsFunc(running, isCreated) {
			// A lender that has just ended may still be running, as far as the controller has seen.
			if isBorrower = isBorrower || isCreated(starting); slices.Contains(running, creator) {
				slots--
			}
		}
	}
	if slots > 3 && !isBorrower || slots > 4 {
		m.t.Fatalf("with %s, %d slots of the pool are taken", starting.Name, slots)
	}
}

func (m *locksModel) noteEnds() {
	for name, s := range m.going {
		if s.to = m.step; m.Run(name).Finished() {
			delete(m.going, name)
		}
	}
}

// drainLocks fails if a run never ends once the faults are over.
func (m *locksModel) drainLocks() {
	m.Faults = m.faultsOf("answered")
	isLeft := func(r *run.Run) bool { return !r.Finished() && !r.SpecStatus.Abrupt() }
	for round := 0; slices.ContainsFunc(m.Runs.All(), isLeft); round++ {
		if round > 10*len(m.Runs.All())+50 {
			m.t.Fatalf("a run is stranded: %+v", m.some(func(r *run.Run) bool { return r.Held() }))
		}
		m.Pass(4 * time.Second)
		for _, watch := range m.watches() {
			watch.Deliver(clustertest.All)
		}
		m.reconcile()
		m.RunJobs()
		m.noteEnds()
		m.taskEnds()
		m.tektonAdvances()
		m.noteEnds()
	}
}

func (m *locksModel) checkSpans() {
	for lock, spans := range m.spans {
		for owner, own := range spans {
			// The names in use are at most as many as the slots, but for one that was taken off the list. So it is the names that count.
			for other, beside := range spans {
				if beside.from < own.from && own.from <= beside.to && beside.name == own.name {
					m.t.Fatalf("%s takes %s %q at step %d, which %s has from %d to %d", owner, lock, own.name, own.from, other, beside.from, beside.to)
				}
			}
		}
	}
}
