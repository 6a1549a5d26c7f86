package history

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

// story writes a history. Each event takes a second.
type story struct {
	t       *testing.T
	history History
	now     float64
	runs    map[string]*run.Run
	strict  []string
}

func (s *story) add(e Event) {
	s.now++
	e.Revision, e.At = int64(len(s.history)+1), At(s.now)
	s.history = append(s.history, e)
}

func (s *story) control(spec string) {
	control := &concurrency.Resource{}
	control.Namespace, control.Name, control.Generation = Namespace, "control", int64(len(s.history))
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &control.Spec); err != nil {
		s.t.Fatal(err)
	}
	s.add(Event{Control: control})
}

func (s *story) store(b Builder) {
	s.runs[b.Name] = b.Run
	s.add(Event{Run: b.Run})
}

func (s *story) edit(name string) Builder { return Builder{Run: s.runs[name].Clone()} }

func (s *story) hold(names ...string) {
	for _, name := range names {
		s.store(PipelineRun(name).HeldAt(s.now))
	}
}

func (s *story) release(name string) {
	b := s.edit(name)
	concurrency.Release(b.Run).Apply(b.Run)
	s.store(b)
}

func (s *story) start(name string) {
	s.hold(name)
	s.release(name)
	s.store(s.edit(name).With(func(r *run.Run) { r.Started = At(s.now) }))
}

const perRun = "strategy: Queue, runKind: TaskRun, slotPer: PipelineRun"

func (s *story) roots(names ...string) {
	for _, name := range names {
		s.store(PipelineRun(name).StartedAt(s.now))
	}
}

// runTask takes a name that begins with its run's.
func (s *story) runTask(name string) {
	s.store(TaskRun(name).ChildOf(s.edit(name[:1])).HeldAt(s.now))
	s.release(name)
	s.end(name, run.Succeeded)
}

// miss stores a run that no webhook has seen, and so makes the namespace an ordinary one.
func (s *story) miss(name string) {
	s.strict = nil
	s.store(PipelineRun(name).With(func(r *run.Run) { r.Created, r.Started = At(s.now), At(s.now) }))
}

func (s *story) closeGate(name string, hasTasks bool) {
	b := s.edit(name).With(func(r *run.Run) { r.HasTasks, r.Reason = hasTasks, "ResolvingTaskRef" })
	var change run.Change
	change.CloseGate(b.Run)
	change.Apply(b.Run)
	s.store(b)
}

func (s *story) mark(name string) {
	s.store(s.edit(name).With(func(r *run.Run) { r.CancelMark = &run.Condition{} }))
}

func (s *story) cancel(name string, status run.Status) {
	if s.runs[name].Held() && status == run.Cancelled {
		s.mark(name)
	}
	s.store(s.edit(name).Spec(status).Annotate(v1alpha1.AnnotationCancelledBy + "=usher"))
}

func (s *story) end(name string, outcome run.Outcome) { s.store(s.edit(name).EndedAt(s.now, outcome)) }

func (s *story) pod(owner string, finished bool, claims ...string) {
	s.add(Event{
		Pod: &workload.Pod{
			Namespace: Namespace, UID: "pod", Labels: Pairs(v1alpha1.LabelPipelineRunUID + "=" + owner), Finished: finished, Claims: claims,
		},
	})
}

// template stores a run and its claim, whose name it returns.
func (s *story) template(policy volumes.Cleanup) string {
	s.store(PipelineRun("a").Template("data").Annotate(v1alpha1.AnnotationCleanup + "=" + string(policy)))
	name := tekton.ClaimName("", "data", "a")
	s.claim(name, false)
	return name
}

func (s *story) claim(name string, deleted bool) {
	s.add(Event{Claim: &volumes.Claim{Namespace: Namespace, Name: name, UID: types.UID(name)}, Deleted: deleted})
}

func (s *story) failRequest() {
	s.store(PipelineRun("a"))
	s.add(Event{Request: &resolution.Request{Owner: s.runs["a"].AsOwner(), Condition: run.Condition{Status: "False"}}})
}

// holdRemote stores a held run whose Pipeline has yet to be fetched.
func (s *story) holdRemote(name string) {
	s.store(PipelineRun(name).HeldAt(s.now).With(func(r *run.Run) { r.Ref = &run.Ref{Resolver: "git"} }))
}

func (s *story) fetch(name string) {
	s.add(Event{Request: &resolution.Request{Owner: s.runs[name].AsOwner(), Condition: run.Condition{Status: "True"}}})
}

// choose is the step of a story that breaks the invariant, or the one that keeps it.
func choose[T any](broken bool, wrong, right T) T {
	if broken {
		return wrong
	}
	return right
}

var terms = Terms{
	Lag: 30 * time.Second, Unanswered: []Span{{At(100), At(110)}},
	Stalled: []Span{{At(1000), At(1040)}, {At(1045), At(1090)}}, WorkTime: 20 * time.Second,
}

// Each story is told twice, and differs only in the step that breaks the invariant.
var stories = []struct {
	name      string
	invariant Invariant
	tell      func(s *story, broken bool)
}{
	{"a start beside the task of a run that Tekton cannot cancel", WithinLimit, func(s *story, broken bool) {
		s.control("strategy: Queue")
		s.start("a")
		s.store(TaskRun("task").ChildOf(s.edit("a")))
		s.store(s.edit("a").Spec(run.Cancelled).With(func(r *run.Run) { r.Reason = "PipelineRunCouldntCancel" }))
		if !broken {
			s.end("task", run.Failed)
		}
		s.start("b")
	}},
	{"a missed run is let through its gate in a full group", WithinLimit, func(s *story, broken bool) {
		s.control("strategy: Queue")
		s.start("a")
		s.miss("b")
		if !broken {
			s.end("a", run.Succeeded)
		}
		s.release("b")
	}},
	{"a start beside a run that only a closed gate takes out of its slot", WithinLimit, func(s *story, broken bool) {
		s.control("strategy: Queue")
		s.start("a")
		s.closeGate("a", broken)
		s.start("b")
	}},
	{"a missed run creates a task without having been let through", WithinLimit, func(s *story, broken bool) {
		s.control("strategy: Queue")
		s.miss("a")
		if !broken {
			s.release("a")
		}
		s.store(TaskRun("task").ChildOf(s.edit("a")))
	}},
	{"a start before an older run that waits at its gate, and not for a fetch", InOrder, func(s *story, broken bool) {
		s.control("strategy: Queue")
		s.miss("a")
		s.closeGate("a", false)
		s.store(s.edit("a").With(func(r *run.Run) { r.Reason = choose(broken, "Running", "ResolvingTaskRef") }))
		s.start("b")
	}},
	{"a start before an older run whose fetch has not had its time", InOrder, func(s *story, broken bool) {
		s.control("strategy: Queue")
		s.holdRemote("old")
		s.hold("new")
		s.now += choose(broken, 15.0, 25)
		s.release("new")
	}},
	{"a start before an older run whose fetch has ended in time", InOrder, func(s *story, broken bool) {
		s.control("strategy: Queue")
		s.holdRemote("old")
		s.hold("new")
		s.now += choose(broken, 15.0, 25)
		s.fetch("old")
		s.now = 30
		s.release("new")
	}},
	{"a start before an older run whose slow fetch has long ended", InOrder, func(s *story, broken bool) {
		s.control("strategy: Queue")
		s.holdRemote("old")
		s.hold("new")
		s.now += 40
		s.fetch("old")
		s.now += choose(broken, 40.0, 1)
		s.release("new")
	}},
	{"a start in a full group", WithinLimit, func(s *story, broken bool) {
		s.control(choose(broken, "strategy: Queue", "strategy: Queue, limit: 2"))
		s.start("a")
		s.start("b")
	}},
	{"a start beside a cancelled run's pod", WithinLimit, func(s *story, broken bool) {
		s.control("strategy: Queue")
		s.start("a")
		s.pod("a", !broken)
		s.end("a", run.Failed)
		s.start("b")
	}},
	{"a start long after the limit was lowered", WithinLimit, func(s *story, broken bool) {
		s.control("strategy: Queue, limit: 2")
		s.start("a")
		s.control("strategy: Queue")
		s.now += choose(broken, 60.0, 0)
		s.start("b")
	}},
	{"a start past a capacity", WithinLimit, func(s *story, broken bool) {
		s.control("strategy: Queue, capacity: {cpu: " + choose(broken, "3}", "4}"))
		for _, name := range []string{"a", "b"} {
			s.store(PipelineRun(name).HeldAt(s.now).Annotate(v1alpha1.AnnotationRequestPrefix + "cpu=2"))
			s.release(name)
		}
	}},
	{"a run that fits is cancelled as too large", RightCancel, func(s *story, broken bool) {
		s.control("strategy: Queue, capacity: {cpu: " + choose(broken, "2}", "1}"))
		s.store(PipelineRun("a").HeldAt(s.now).Annotate(v1alpha1.AnnotationRequestPrefix + "cpu=2"))
		s.cancel("a", run.Cancelled)
	}},
	{"a start while paused", WithinLimit, func(s *story, broken bool) {
		s.control("strategy: Queue, mode: " + choose(broken, "Paused", "Enforce"))
		s.start("a")
	}},
	{"a run that a strict namespace did not hold", WithinLimit, func(s *story, broken bool) {
		s.control("strategy: Queue, mode: " + choose(broken, "Enforce", "Audit"))
		s.store(PipelineRun("a"))
	}},
	{"a younger run takes the last slot", InOrder, func(s *story, broken bool) {
		s.control(choose(broken, "strategy: Queue", "strategy: Queue, limit: 2"))
		s.hold("old", "new")
		s.release("new")
	}},
	{"a younger run passes one whose time in the queue is not up", InOrder, func(s *story, broken bool) {
		s.control("strategy: Queue, queue: {timeout: 1m}")
		s.hold("old", "new")
		s.now += choose(broken, 50, 61.0)
		s.release("new")
	}},
	{"an older run starts first under NewestFirst", InOrder, func(s *story, broken bool) {
		s.control("strategy: Queue, queue: {order: NewestFirst}")
		s.hold("old", "new")
		s.now += 60
		s.release(choose(broken, "old", "new"))
	}},
	{"a run starts before a newer one of higher priority, which came while it had no room", InOrder, func(s *story, broken bool) {
		s.control("strategy: Queue, queue: {order: Priority}")
		s.start("first")
		s.hold("low")
		if !broken {
			s.end("first", run.Succeeded)
		}
		s.store(PipelineRun("high").HeldAt(s.now).Annotate(v1alpha1.AnnotationPriority + "=1"))
		s.end("first", run.Succeeded)
		s.release("low")
	}},
	{"a run of low priority starts first, and cannot have reserved", InOrder, func(s *story, broken bool) {
		s.control("strategy: Queue, queue: {order: Priority, reserveAfter: 1m}")
		s.store(PipelineRun("high").HeldAt(s.now).Annotate(v1alpha1.AnnotationPriority + "=1"))
		s.hold("low")
		s.now += choose(broken, 10.0, 70)
		s.release("low")
	}},
	{"the last slot goes to the share with the higher load", InOrder, func(s *story, broken bool) {
		s.control("strategy: Queue, limit: 3, queue: {fairShare: {label: team, weights: {" + choose(broken, "a", "b") + ": 2}}}")
		for _, name := range []string{"a1", "b1", "a2", "b2"} {
			s.store(PipelineRun(name).HeldAt(s.now).Label("team=" + name[:1]))
			if name != "a2" {
				s.release(name)
			}
		}
	}},
	{"a small run takes the room that a large one has reserved", RoomIsReserved, func(s *story, broken bool) {
		s.control("strategy: Queue, capacity: {cpu: 2}, queue: {reserveAfter: 10s}")
		for _, name := range []string{"first", "large", "second", "third"} {
			s.store(PipelineRun(name).HeldAt(s.now).Annotate(v1alpha1.AnnotationRequestPrefix + choose(name == "large", "cpu=2", "cpu=1")))
		}
		s.release("first")
		s.release("second")
		s.now += choose(broken, 20.0, 5)
		s.end("first", run.Succeeded)
		s.release("third")
	}},
	{"a superseded run is left to finish", DueCancelHappens, func(s *story, broken bool) {
		s.control("strategy: Cancel")
		s.start("old")
		s.hold("new")
		s.now += choose(broken, 60.0, 0)
		s.end("old", run.Succeeded)
	}},
	{"a superseded run is left to finish after several stalls", DueCancelHappens, func(s *story, broken bool) {
		s.control("strategy: Cancel")
		s.start("old")
		s.now = 995
		s.hold("new")
		s.now = choose(broken, 1105.0, 1095)
		s.end("old", run.Succeeded)
	}},
	{"a run starts long after its queue's timeout", DueCancelHappens, func(s *story, broken bool) {
		s.control("strategy: Queue, queue: {timeout: 1m}")
		s.hold("a")
		s.now += choose(broken, 120.0, 50)
		s.release("a")
	}},
	{"an older run cancels a newer one", RightCancel, func(s *story, broken bool) {
		s.control("strategy: Cancel")
		s.hold("old", "new")
		s.cancel(choose(broken, "new", "old"), run.Cancelled)
	}},
	{"a run of another group cancels", RightCancel, func(s *story, broken bool) {
		s.control("strategy: Cancel, groupBy: [g]")
		s.hold("old")
		s.store(PipelineRun("new").HeldAt(s.now).Label(choose(broken, "g=other", "h=other")))
		s.cancel("old", run.Cancelled)
	}},
	{"a new control cancels by itself", RightCancel, func(s *story, broken bool) {
		s.start("old")
		s.hold(choose(broken, []string{"new"}, nil)...)
		s.now += 10
		s.control("strategy: Cancel")
		s.hold(choose(broken, nil, []string{"new"})...)
		s.cancel("old", run.Cancelled)
	}},
	{"a held run is cancelled gracefully", RightCancel, func(s *story, broken bool) {
		s.control("strategy: GracefullyCancel")
		s.hold("old", "new")
		s.cancel("old", choose(broken, run.CancelledRunFinally, run.Cancelled))
	}},
	{"a released run is cancelled before its start", RightCancel, func(s *story, broken bool) {
		s.control("strategy: Cancel")
		s.start("old")
		s.store(s.edit("old").With(func(r *run.Run) { r.Started = choose(broken, time.Time{}, r.Started) }))
		s.hold("new")
		s.cancel("old", run.Cancelled)
	}},
	{"a queue with room is trimmed", RightCancel, func(s *story, broken bool) {
		s.control("strategy: Queue, queue: {maxLength: " + choose(broken, "2}", "1}"))
		s.hold("old", "new")
		s.cancel("old", run.Cancelled)
	}},
	{"a wait is cut short", RightCancel, func(s *story, broken bool) {
		s.control("strategy: Queue, queue: {timeout: 1m}")
		s.hold("a")
		s.now += choose(broken, 10.0, 60)
		s.cancel("a", run.Cancelled)
	}},
	{"a run is started that its creator made Pending", UsersDecide, func(s *story, broken bool) {
		s.store(choose(broken, PipelineRun("a").Spec(run.PipelineRunPending), PipelineRun("a").HeldAt(0)))
		s.release("a")
	}},
	{"a cancel is undone", UsersDecide, func(s *story, broken bool) {
		s.hold("a")
		s.now = 100
		s.store(s.edit("a").Spec(choose(broken, run.Cancelled, run.PipelineRunPending)))
		s.release("a")
	}},
	{"a request to cancel is overlooked", UsersDecide, func(s *story, broken bool) {
		s.hold("a")
		s.store(s.edit("a").Annotate(choose(broken, v1alpha1.AnnotationCancelRequestedBy, "note") + "=user"))
		s.release("a")
	}},
	{"a user's cancel is stored before the mark", NoFalseSuccess, func(s *story, broken bool) {
		s.hold("a")
		s.now = choose(broken, 90.0, 100)
		s.store(s.edit("a").Spec(run.Cancelled))
	}},
	{"Tekton's stale write takes the mark off", NoFalseSuccess, func(s *story, broken bool) {
		s.control("strategy: Cancel")
		s.hold("old", "new")
		s.cancel("old", run.Cancelled)
		s.store(s.edit("old").With(func(r *run.Run) { r.CancelMark = choose(broken, nil, r.CancelMark) }))
	}},
	{"a run that was created cancelled runs its finally task", NothingSlipsBy, func(s *story, broken bool) {
		s.control("strategy: Queue, mode: " + choose(broken, "Enforce", "Audit"))
		s.store(PipelineRun("a").Spec(run.CancelledRunFinally))
		s.store(TaskRun("report").ChildOf(s.edit("a")))
	}},
	{"a start while a control is being replaced", WithinLimit, func(s *story, broken bool) {
		s.control("strategy: Queue")
		s.start("a")
		s.hold("b")
		s.add(Event{Control: s.history[0].Control, Deleted: true})
		s.now += choose(broken, 0.0, 10)
		s.release("b")
	}},
	{"of two unstamped runs in one second, the older cancels the newer", RightCancel, func(s *story, broken bool) {
		s.control("strategy: Cancel")
		for _, name := range []string{"old", "new"} {
			s.store(PipelineRun(name).Label(v1alpha1.LabelHeld + "=true").Spec(run.PipelineRunPending))
		}
		s.cancel(choose(broken, "new", "old"), run.Cancelled)
	}},
	{"a child pipeline starts in a full group in which its root has no slot", WithinLimit, func(s *story, broken bool) {
		s.control("strategy: Queue, groupBy: [env]")
		s.store(PipelineRun("root").Label("env=" + choose(broken, "staging", "prod")).HeldAt(s.now))
		s.release("root")
		if broken {
			s.store(PipelineRun("other").Label("env=prod").HeldAt(s.now))
			s.release("other")
		}
		s.store(PipelineRun("child").Label("env=prod").ChildOf(s.edit("root")).HeldAt(s.now))
		s.release("child")
	}},
	{"a run deploys between another's deploy and test", OneHolder, func(s *story, broken bool) {
		s.control(perRun)
		s.roots("a", "b")
		for _, task := range choose(broken, []string{"a-deploy", "b-deploy", "a-test"}, []string{"a-deploy", "a-test", "b-deploy"}) {
			s.runTask(task)
		}
	}},
	{"a newer run deploys while an older one builds", InOrder, func(s *story, broken bool) {
		s.control(perRun + choose(broken, ", queue: {reserveAfter: 0s}", ""))
		s.roots("a", "b")
		s.now += 60
		s.runTask("b-deploy")
		s.runTask("a-deploy")
	}},
	{"two runs have one name", OneHolder, func(s *story, broken bool) {
		s.control("strategy: Queue, slots: [qa1, qa2]")
		for i, name := range []string{"qa1", choose(broken, "qa1", "qa2")} {
			s.store(PipelineRun("ab"[i : i+1]).HeldAt(s.now).Annotate(v1alpha1.AnnotationSlotPrefix + "control=" + name))
			s.release("ab"[i : i+1])
		}
	}},
	{"a second run borrows one slot", WithinLimit, func(s *story, broken bool) {
		s.control("strategy: Queue, queue: {lend: true}")
		s.start("a")
		s.store(TaskRun("task").ChildOf(s.edit("a")).With(func(r *run.Run) { r.PodName = "pod" }))
		for _, name := range choose(broken, []string{"b", "c"}, []string{"b"}) {
			s.store(PipelineRun(name).HeldAt(s.now).With(func(r *run.Run) { r.CreatedBy = run.ByPod(Namespace, "pod") }))
			s.release(name)
		}
	}},
	{"a run starts in a pause", WithinLimit, func(s *story, broken bool) {
		s.control(`strategy: Queue, pauses: [{from: "2026-01-01T00:01:00Z", until: "2026-01-01T00:02:00Z"}]`)
		s.now = choose(broken, 70.0, 120)
		s.start("a")
	}},
	{"a run is cancelled for a deadlock while only its own task waits", RightCancel, func(s *story, broken bool) {
		s.control(perRun + ", groupBy: [env]")
		s.roots("a", "b")
		for _, root := range choose(broken, []string{"b"}, []string{"a", "b"}) {
			s.store(TaskRun(root + "-deploy").Label("env=" + root).ChildOf(s.edit(root)).HeldAt(s.now))
		}
		s.cancel("b", run.CancelledRunFinally)
	}},
	{"a task outlasts the cancel", NothingLeftGoing, func(s *story, broken bool) {
		s.control("strategy: Cancel")
		s.start("old")
		s.store(TaskRun("task").ChildOf(s.edit("old")))
		s.hold("new")
		s.cancel("old", run.Cancelled)
		s.end("old", run.Failed)
		s.now += choose(broken, 60.0, 0)
		s.end("task", run.Succeeded)
	}},
	{"a run stays held", NoneStranded, func(s *story, broken bool) {
		s.store(choose(broken, PipelineRun("stays").HeldAt(0), PipelineRun("stays").Spec(run.PipelineRunPending)))
	}},
	{"a user's claim is deleted", RightDeletion, func(s *story, broken bool) {
		s.claim("mine", false)
		s.claim("mine", broken)
	}},
	{"a restored claim is deleted", RightDeletion, func(s *story, broken bool) {
		claim := s.template(volumes.OnCompletion)
		s.end("a", run.Succeeded)
		s.claim(claim, true)
		restored := &volumes.Claim{Namespace: Namespace, Name: claim, UID: "restored"}
		s.add(Event{Claim: restored})
		s.add(Event{Claim: restored, Deleted: broken})
	}},
	{"a failed run's claim is deleted under OnSuccess", RightDeletion, func(s *story, broken bool) {
		claim := s.template(volumes.OnSuccess)
		s.end("a", choose(broken, run.Failed, run.Succeeded))
		s.claim(claim, true)
	}},
	{"a claim is deleted under a pod", RightDeletion, func(s *story, broken bool) {
		claim := s.template(volumes.OnCompletion)
		s.pod("a", !broken, claim)
		s.end("a", run.Failed)
		s.claim(claim, true)
	}},
	{"a claim is deleted under a held run", RightDeletion, func(s *story, broken bool) {
		claim := s.template(volumes.OnCompletion)
		s.store(PipelineRun("b").HeldAt(0).Claim("data", choose(broken, claim, "another")))
		s.end("a", run.Succeeded)
		s.claim(claim, true)
	}},
	{"a claim outlasts its policy", NoLeak, func(s *story, broken bool) {
		s.template(choose(broken, volumes.OnCompletion, volumes.Never))
	}},
	{"a claim outlasts its run", NoLeak, func(s *story, broken bool) {
		s.template(volumes.Never)
		s.end("a", run.Failed)
		s.add(Event{Run: s.runs["a"], Deleted: broken})
	}},
	{"a request fails while a webhook answers", NoRunLost, func(s *story, broken bool) {
		s.now = choose(broken, 90.0, 100)
		s.failRequest()
	}},
}

func TestCheckerFindsEachBreachAndOnlyThat(t *testing.T) {
	for _, tc := range stories {
		for _, broken := range []bool{true, false} {
			s := &story{t: t, runs: map[string]*run.Run{}, strict: []string{Namespace}}
			tc.tell(s, broken)
			for name, r := range s.runs {
				if !r.Finished() && name != "stays" {
					s.end(name, run.Succeeded)
				}
			}
			var got []Invariant
			terms.Strict = s.strict
			violations := s.history.Check(terms)
			for _, violation := range violations {
				got = append(got, violation.Invariant)
			}
			if !slices.Equal(got, choose(broken, []Invariant{tc.invariant}, nil)) {
				t.Errorf("%s (broken: %t): got %v", tc.name, broken, violations)
			}
		}
	}
}
