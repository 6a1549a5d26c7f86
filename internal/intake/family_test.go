package intake_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

// calls is a child pipeline with these tasks.
func calls(name, tasks string) string { return name + ", pipelineSpec: {tasks: [" + tasks + "]}" }

const (
	work  = "{name: work, taskSpec: {}}"
	byEnv = "deploy: selector: {matchLabels: {pipeline: deploy}}, groupByParams: [env], "
)

func withChildren(t *testing.T, controls ...string) story {
	t.Helper()
	s := story{clustertest.New(t, controls...)}
	s.ChildLabels = map[string]map[string]string{"ship": Pairs("pipeline=deploy"), "ship2": Pairs("pipeline=deploy")}
	return s
}

func TestChildWaitsWhereItsRootHasNoSlot(t *testing.T) {
	for _, strategy := range []string{"Queue", "Cancel"} {
		s := withChildren(t, byEnv+"strategy: "+strategy, "pool: strategy: Queue, limit: 3")
		s.Submit(s.Script(PipelineRun("direct").Label("pipeline=deploy"), chain("work")))
		s.submit("tasks: [{name: "+calls("ship", work)+"}, {name: "+calls("ship2", work)+"}]", "a")
		s.Want("direct", "a")
		s.end("direct-work", "a-ship")
		s.FailOver()
		if s.Want(); s.Status("pool").Running != 1 || s.Status("deploy").Running != 1 {
			t.Errorf("a root and its child have %d slots in the pool, and %d in the lock", s.Status("pool").Running, s.Status("deploy").Running)
		}
		s.end("a-ship-work", "a-ship2")
	}
}

func TestChildUsesTheSlotOfAnyRunAboveIt(t *testing.T) {
	const prod = "params: [{name: env, value: prod}], "
	s := withChildren(t, byEnv+"strategy: Queue")
	s.submit(chain("ship, "+prod+"pipelineSpec: {tasks: [{name: same, "+prod+"pipelineSpec: {tasks: ["+work+"]}}, "+
		"{name: "+calls("keyless", work)+"}]}"), "a")
	s.Want("a-ship")
	if s.Run("a-ship-same-work") == nil || s.Run("a-ship-keyless-work") == nil || s.Status("deploy").Running != 1 {
		t.Errorf("the grandchildren have not started in their parent's slot: %+v", s.Status("deploy"))
	}
}

func TestChildOfARunThatStartedBeforeTheControlUsesItsSlot(t *testing.T) {
	s := withChildren(t)
	s.submit(chain("build", calls("child", work)), "a")
	s.Want()
	s.SetControls("all: strategy: Queue")
	s.end("a-build", "a-child")
}

func TestChildThatTheWebhookMissesWaitsAtItsGateUnlessItsRootHasTheSlot(t *testing.T) {
	s := withChildren(t, byEnv+"strategy: Queue", "pool: strategy: Queue, limit: 2")
	s.Env.Config.GateMissedRuns = true
	s.Submit(s.Script(PipelineRun("direct").Label("pipeline=deploy"), chain("work")))
	s.submit("tasks: [{name: "+calls("ship", work)+"}, {name: "+calls("other", work)+"}]", "a")
	s.WebhookIsDown = true
	s.Settle()
	for _, name := range []string{"direct", "a", "a-ship", "a-other"} {
		s.Advance(name)
	}
	s.Want("a-other")
	if !s.Run("a-ship").GateIsClosed() || !s.Run("a-other").GateIsOpen() {
		t.Fatalf("the gates are %q and %q", s.Run("a-ship").Annotations, s.Run("a-other").Annotations)
	}
	s.end("direct-work", "a-ship")
}

func TestHeldChildOfARunThatHasEndedIsCancelled(t *testing.T) {
	for name, ends := range map[string]func(s story){
		"by a timeout":         func(s story) { s.Fail("a") },
		"by a cancel":          func(s story) { s.Store(s.Copy("a").Spec(run.Cancelled).Run) },
		"by a graceful cancel": func(s story) { s.Store(s.Copy("a").Spec(run.CancelledRunFinally).Run) },
	} {
		t.Run(name, func(t *testing.T) {
			s := withChildren(t, byEnv+"strategy: Queue")
			s.submit(chain(calls("ship", work)), "0", "a")
			s.Want("0-ship")
			ends(s)
			s.Want("-a-ship")
		})
	}
}

func TestForgedOwnerGivesNoSlotAndACustomTasksChildHasItsRoots(t *testing.T) {
	s := withChildren(t, "all: strategy: Queue")
	s.Submit(PipelineRun("root"))
	s.Want("root")
	s.Store(s.Copy("root").With(func(r *run.Run) { r.Progress.CustomRuns = map[string]string{"root-pip": "pip"} }).Run)
	child := func(name string, parent run.Owner) Builder {
		b := PipelineRun(name).With(func(r *run.Run) { r.Parent, r.CreatedBy = parent, run.ByUser })
		b.Labels = s.Copy("root").Labels
		return b
	}
	s.Submit(child("forged", s.Run("root").AsOwner()), child("unlisted", run.Owner{Kind: "CustomRun", Name: "other"}),
		child("listed", run.Owner{Kind: "CustomRun", Name: "root-pip"}))
	s.Want("listed")
}

// createdBy is a run that a task's pod creates through the API.
func createdBy(task, name string) Builder {
	return PipelineRun(name).With(func(r *run.Run) { r.CreatedBy = run.ByPod(Namespace, task+"-pod") })
}

func TestRunLendsItsSlotToTheRunsThatItCreatesOneAtATime(t *testing.T) {
	pool := "cluster: strategy: Queue, scope: Cluster, queue: {lend: true, reserveAfter: 0s}"
	withEachMishap(t, []string{pool}, func(s story, end func(string, ...string)) {
		s.submit(chain("create", "wait"), "release", "next")
		s.Want("release")
		s.Submit(createdBy("release-create", "sign1"), createdBy("release-create", "sign2").In("signing"), createdBy("other", "stranger"))
		s.Want("sign1")
		end("release-create")
		end("sign1", "sign2")
		end("release-wait")
		end("sign2", "next")
	})
}

// Tekton's cancel does not reach a child pipeline, whose step would then wait for the slot that it keeps taken itself.
func TestCancelledRunLendsItsSlotOnlyForTheTasksThatGoOn(t *testing.T) {
	withEachMishap(t, []string{"pool: strategy: Queue, queue: {lend: true}"}, func(s story, end func(string, ...string)) {
		s.submit("tasks: [{name: own}, {name: child, pipelineSpec: {tasks: [{name: create, taskSpec: {}}]}}]", "a")
		s.Want("a")
		s.Store(s.Copy("a").Spec(run.Cancelled).Run)
		s.Want()
		s.Submit(createdBy("a-own", "unawaited"), createdBy("a-child-create", "awaited"))
		s.Want("awaited")
		end("awaited")
		end("a-child-create", "unawaited")
	})
}

func TestWithoutLendACreatedRunWaitsAndIsNeverTakenForADeadlock(t *testing.T) {
	s := story{clustertest.New(t, "lock: strategy: Queue")}
	s.submit(chain("create"), "a")
	s.Want("a")
	s.Submit(createdBy("a-create", "next"))
	for range 3 {
		s.Want()
		s.Pass(time.Hour)
	}
	s.end("a-create", "next")
}

func TestLoanCoversTheLendersResourcesAndNoMore(t *testing.T) {
	s := story{clustertest.New(t, "pool: strategy: Queue, capacity: {cpu: 4}, queue: {lend: true}")}
	s.Submit(s.Script(Asking("release", "cpu=2"), chain("create")), Asking("other", "cpu=2"))
	s.Want("release", "other")
	asks := func(name, cpu string) Builder {
		return createdBy("release-create", name).Annotate(v1alpha1.AnnotationRequestPrefix + "cpu=" + cpu)
	}
	s.Submit(asks("large", "3"), asks("small", "2"))
	s.Want("small")
	s.end("small")
	s.end("other", "large")
}

func TestTaskLendsItsSlotToTheTasksOfARunThatItCreates(t *testing.T) {
	for _, slotPer := range []string{"TaskRun", "PipelineRun"} {
		s := story{clustertest.New(t, "all: runKind: TaskRun, strategy: Queue, queue: {lend: true}, slotPer: "+slotPer)}
		s.submit(chain("create"), "a", "b")
		s.Want("a-create")
		s.Submit(s.Script(createdBy("a-create", "sign"), chain("one", "two")))
		s.Want("sign-one")
		s.end("sign-one", "sign-two")
		s.end("sign-two")
		s.end("a-create", "b-create")
	}
}

func TestCopyThatTheWebhookMissedBorrowsNothing(t *testing.T) {
	s := story{clustertest.New(t, "lock: strategy: Queue, queue: {lend: true}")}
	s.submit(chain("create"), "a")
	s.Want("a")
	s.Miss(createdBy("a-create", "copy"))
	s.Want()
}

// wantDeadlock takes the run that is cancelled, the others of its circle, and what then starts.
func (s story) wantDeadlock(youngest string, others []string, starts ...string) {
	s.T.Helper()
	s.Want()
	s.Pass(10 * time.Second)
	s.Want(append([]string{"-" + youngest}, starts...)...)
	var told []string
	for _, line := range s.Told(events.Deadlock) {
		name, _, _ := strings.Cut(line, ":")
		told = append(told, name)
	}
	if want := append([]string{youngest}, others...); !slices.Equal(told, want) {
		s.T.Errorf("the Events are %q; want them on %q", s.Told(events.Deadlock), want)
	}
}

var twoLocks = []string{lockOn("x", "lock-x, unlock-x", ""), lockOn("z", "lock-z, unlock-z", "")}

func TestSectionsInOppositeOrdersEndWithOneCancel(t *testing.T) {
	withEachMishap(t, twoLocks, func(s story, end func(string, ...string)) {
		s.submit(chain("lock-x", "lock-z", "unlock-x"), "a")
		s.submit(chain("lock-z", "lock-x", "unlock-z"), "b", "behind")
		s.Want("a-lock-x", "b-lock-z")
		end("a-lock-x")
		end("b-lock-z")
		s.wantDeadlock("b", []string{"a"}, "a-lock-z")
	})
}

func TestFinallyTaskThatKeepsACircleClosedGetsAPlainCancel(t *testing.T) {
	s := story{clustertest.New(t, twoLocks...)}
	s.submit(chain("lock-x", "lock-z", "unlock-x"), "a")
	s.submit(chain("lock-z", "lock-x")+", finally: [{name: unlock-x}, {name: unlock-z}]", "b")
	s.Want("a-lock-x", "b-lock-z")
	s.end("a-lock-x")
	s.end("b-lock-z")
	s.wantDeadlock("b", []string{"a"}, "b-unlock-z")
	s.Pass(time.Hour)
	s.Want()
	s.end("b-unlock-z", "a-lock-z")
}

func TestLongWaitIsNoDeadlock(t *testing.T) {
	for name, tc := range map[string]struct{ limitOfX, a string }{
		"the section ends without the task that waits": {"1", "tasks: [{name: lock-x}, {name: lock-z, runAfter: [lock-x]}, " +
			"{name: slow, runAfter: [lock-x]}, {name: unlock-x, runAfter: [slow]}]"},
		"another holder of the lock will end": {"2", chain("lock-x", "lock-z", "unlock-x")},
	} {
		t.Run(name, func(t *testing.T) {
			s := story{clustertest.New(t, lockOn("x", "lock-x, unlock-x", "limit: "+tc.limitOfX), twoLocks[1])}
			s.submit(tc.a, "a")
			s.submit(chain("lock-x"), "slow")
			s.submit(chain("lock-z", "lock-x", "unlock-z"), "b")
			s.Play()
			s.end("a-lock-x")
			s.end("b-lock-z")
			for range 3 {
				s.Pass(time.Hour)
				s.Want()
			}
		})
	}
}

func TestChildrenInOppositeOrdersEndWithOneCancel(t *testing.T) {
	s := story{clustertest.New(t, "env: strategy: Queue, groupByParams: [env]")}
	to := func(env string) string {
		return chain("build", "ship, params: [{name: env, value: "+env+"}], pipelineSpec: {tasks: ["+work+"]}")
	}
	s.Submit(s.Script(PipelineRun("a").Param("env", "x"), to("z")), s.Script(PipelineRun("b").Param("env", "z"), to("x")))
	s.Want("a", "b")
	s.end("a-build")
	s.end("b-build")
	s.wantDeadlock("b", []string{"a"}, "-b-ship", "a-ship")
}

const childLock = "ship: strategy: Queue, selector: {matchLabels: {ships: 'yes'}}"

func TestSectionThatEndsInsideAWaitingChildIsPartOfADeadlock(t *testing.T) {
	withEachMishap(t, []string{twoLocks[0], childLock}, func(s story, end func(string, ...string)) {
		const ship = "ship, pipelineSpec: {tasks: [{name: unlock-x, taskSpec: {}}]}"
		s.ChildLabels = map[string]map[string]string{"ship": Pairs("ships=yes")}
		s.submit(chain("lock-x", ship), "a")
		s.Want("a-lock-x")
		s.submit(chain(ship), "b")
		s.Want("b-ship")
		end("a-lock-x")
		s.Want()
		s.Pass(10 * time.Second)
		if s.Play(); !s.Run("b-ship").HasEnded() || s.Run("a-ship").Held() {
			s.T.Errorf("the deadlock lasts, and the Events are %q", s.Told(events.Deadlock))
		}
	})
}

// withChildOfCancelledRun has the run called a cancelled by its user, which leaves its child pipeline going.
func (s story) withChildOfCancelledRun(child string) {
	s.T.Helper()
	s.submit(chain("child, pipelineSpec: {"+child+"}", "unlock-z"), "a")
	s.Play()
	s.Store(s.Copy("a").Spec(run.Cancelled).Run)
	s.Want()
}

// withEachCancel is withEachMishap for a cancel that Tekton gives up on, and for one that ends the run.
func withEachCancel(t *testing.T, controls []string, tell func(s story, end func(task string, want ...string))) {
	t.Helper()
	for name, ends := range map[string]bool{"CouldntCancel": false, "Cancelled": true} {
		t.Run(name, func(t *testing.T) {
			withEachMishap(t, controls, func(s story, end func(string, ...string)) {
				s.OverlooksChildren = ends
				tell(s, end)
			})
		})
	}
}

func TestChildOfACancelledRunFinishesItsSection(t *testing.T) {
	withEachCancel(t, twoLocks, func(s story, end func(string, ...string)) {
		s.withChildOfCancelledRun(chain("lock-z, taskSpec: {}", "work, taskSpec: {}", "unlock-z, taskSpec: {}", "report, taskSpec: {}"))
		s.submit(chain("lock-z"), "b")
		end("a-child-lock-z")
		end("a-child-work", "a-child-unlock-z")
		end("a-child-unlock-z", "b-lock-z") // The cancelled run's own task will never come.
	})
}

func TestChildOfACancelledRunIsCancelledToEndADeadlock(t *testing.T) {
	withEachCancel(t, twoLocks, func(s story, end func(string, ...string)) {
		s.submit(chain("lock-x", "lock-z", "unlock-x"), "older")
		s.withChildOfCancelledRun(chain("lock-z, taskSpec: {}", "lock-x, taskSpec: {}", "unlock-z, taskSpec: {}"))
		end("older-lock-x")
		end("a-child-lock-z")
		s.wantDeadlock("a-child", []string{"older", "a"}, "older-lock-z")
	})
}

// Only the name in the reference to a custom task's run is checked, so its UID may lead anywhere.
func TestCustomTasksChildOfACancelledRunIsCancelledToEndADeadlock(t *testing.T) {
	s := story{clustertest.New(t, twoLocks[0], childLock)}
	s.ChildLabels = map[string]map[string]string{"ship": Pairs("ships=yes")}
	s.submit(chain("lock-x", "ship, pipelineSpec: {tasks: ["+work+"]}", "unlock-x"), "older")
	s.Submit(PipelineRun("root"))
	s.Want("older-lock-x")
	s.Store(s.Copy("root").Spec(run.Cancelled).With(func(r *run.Run) {
		r.Reason, r.Progress.CustomRuns = "PipelineRunCouldntCancel", map[string]string{"root-pip": "pip"}
	}).Run)
	s.Submit(s.Script(PipelineRun("child").Label("ships=yes"), chain("lock-x")).With(func(r *run.Run) {
		r.Parent = run.Owner{Kind: "CustomRun", Name: "root-pip", UID: r.UID}
	}))
	s.Want("child")
	s.end("older-lock-x")
	s.wantDeadlock("child", []string{"older"}, "older-ship")
}

func TestStrictOrderGivesWayToTheChildOfACancelledRun(t *testing.T) {
	s := story{clustertest.New(t, twoLocks[0], childLock, "tasks: runKind: TaskRun, strategy: Queue, limit: 5, "+strictOrder)}
	s.ChildLabels, s.OverlooksChildren = map[string]map[string]string{"child": Pairs("ships=yes")}, true
	s.withChildOfCancelledRun(chain("one, taskSpec: {}", "two, taskSpec: {}"))
	s.submit(chain("lock-x", "child, pipelineSpec: {tasks: ["+work+"]}", "unlock-x"), "holder")
	s.Want("holder-lock-x")
	s.end("holder-lock-x")
	s.submit(chain("lock-x"), "ahead")
	s.Want()
	s.end("a-child-one", "a-child-two")
}

func TestCreatedRunsInOppositeOrdersEndWithOneCancel(t *testing.T) {
	s := story{clustertest.New(t, "env: strategy: Queue, groupByParams: [env], queue: {lend: true}")}
	s.Submit(s.Script(PipelineRun("a").Param("env", "x"), chain("create")), s.Script(PipelineRun("b").Param("env", "z"), chain("create")))
	s.Want("a", "b")
	s.Submit(createdBy("a-create", "to-z").Param("env", "z"), createdBy("b-create", "to-x").Param("env", "x"))
	s.Want()
	s.Pass(10 * time.Second)
	s.Want("-to-x")
	if told := s.Told(events.Deadlock); len(told) != 4 {
		t.Errorf("the Events are %q; want one on each run", told)
	}
	s.end("b-create", "to-z")
}

func TestTurnThatWaitsForTheRunBehindItIsADeadlock(t *testing.T) {
	s := story{clustertest.New(t, twoLocks[0], lockOn("prod", "deploy", strictOrder))}
	s.submit(chain("build", "lock-x", "deploy"), "old")
	s.submit(chain("lock-x", "deploy", "unlock-x"), "new")
	s.Want("new-lock-x")
	s.end("new-lock-x")
	s.end("old-build")
	s.wantDeadlock("new", []string{"old"}, "old-lock-x")
}

// The second run's deploy is first in the task limit, and waits for the lock. The lock's holder needs the task limit for its next task.
func TestStrictOrderOrAReservationGivesWayToTheTaskThatItWaitsFor(t *testing.T) {
	s := story{clustertest.New(t, lockOn("env", "deploy, test", ""), "tasks: runKind: TaskRun, strategy: Queue, "+strictOrder)}
	s.submit(chain("deploy", "dns", "test"), "a", "b")
	s.Want("a-deploy")
	s.Submit(TaskRun("unrelated"))
	s.end("a-deploy", "a-dns")
	s.end("a-dns", "a-test")
	s.end("a-test", "b-deploy")
}
