package scheduler_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

// miss stores runs that no webhook has seen, a second apart, and lets Tekton start them.
func (s scene) miss(builders ...Builder) {
	s.Gates = true
	for _, b := range builders {
		s.pass(time.Second)
		b.Created = s.Now.Truncate(time.Second)
		s.Watch(b.Run)
		s.Resolve(b.Name)
	}
}

// stall has a started run wait for a fetch that has just failed.
func (s scene) stall(name string) {
	s.Store(s.Copy(name).With(func(r *run.Run) { r.Reason = "ResolvingTaskRef" }).Run)
	s.Stalls[s.Copy(name).UID] = s.Now
}

func (s scene) wantGate(name string, open bool) {
	s.t.Helper()
	if r := s.Copy(name); r.GateIsOpen() != open || r.GateIsClosed() == open {
		s.t.Fatalf("the gate of %s is %q", name, r.Annotations[v1alpha1.AnnotationGate])
	}
}

func TestMissedRunWaitsItsTurnAtItsGate(t *testing.T) {
	s := newScene(t, "lock: strategy: Queue")
	s.Submit(PipelineRun("going"), PipelineRun("held"))
	s.want("going")
	s.miss(PipelineRun("missed"))
	s.pass(time.Second)
	s.Submit(PipelineRun("later"))
	s.want()
	s.wantGate("missed", false)
	for _, next := range [][2]string{{"going", "held"}, {"held", "missed"}, {"missed", "later"}} {
		s.FailOver()
		s.Finish(next[0])
		s.want(next[1])
		s.wantGate(next[1], true)
	}
}

func TestCopyOfAReleasedRunGainsNothingFromItsStamps(t *testing.T) {
	s := newScene(t, "lock: strategy: Queue")
	s.Submit(PipelineRun("original"), PipelineRun("going"), PipelineRun("held"))
	s.want("original")
	original := s.Copy("original").Annotate(v1alpha1.AnnotationReleasedPast + "=cc/lock")
	s.Finish("original")
	s.want("going")
	s.miss(PipelineRun("copy").With(func(r *run.Run) {
		r.Labels, r.Annotations, r.BroughtArrival = original.Labels, original.Annotations, true
	}))
	s.want()
	s.Finish("going")
	s.want("held")
	s.wantGate("copy", false)
}

func TestGateIsOpenedForARunThatWaitsForNoSlot(t *testing.T) {
	for name, b := range map[string]Builder{
		"no control selects it": PipelineRun("a"),
		"it has tasks":          PipelineRun("a").Label("job=deploy").With(func(r *run.Run) { r.HasTasks = true }),
		"it is a child":         PipelineRun("a").Label("job=deploy").ChildOf(PipelineRun("root")),
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, deployLock+", mode: Paused")
			s.miss(b)
			s.want()
			s.wantGate("a", true)
		})
	}
}

// Tekton drops the Pipeline's labels if its own write of them meets a conflict.
func TestMissedRunIsNotWrittenToBeforeTektonHasResolvedIt(t *testing.T) {
	s := newScene(t, "lock: strategy: Queue")
	s.Gates = true
	s.Watch(PipelineRun("missed").Run)
	s.want()
	if s.Notes > 0 {
		t.Error("the run was written to")
	}
	s.Resolve("missed")
	s.want("missed")
}

func TestRunThatNothingHeldSaysSo(t *testing.T) {
	s := newScene(t, "lock: strategy: Queue")
	s.miss(PipelineRun("missed"))
	s.Gates = false
	s.want()
	s.want()
	if len(s.Problems) != 1 || !strings.Contains(s.Problems[0], "did not see this run") || s.Notes > 0 {
		t.Errorf("the problems are %q, after %d notes", s.Problems, s.Notes)
	}
}

func TestWaitAtTheGateUsesNoneOfTheRunsTimeout(t *testing.T) {
	s := newScene(t, "lock: strategy: Queue")
	s.Submit(PipelineRun("going"))
	s.want("going")
	s.miss(PipelineRun("missed").With(func(r *run.Run) { r.Timeout = time.Hour }))
	for s.want(); s.Now.Before(At(0).Add(5 * time.Hour)); s.want() {
		s.Now = s.Last.Next
		if waited := s.Now.Sub(s.Copy("missed").Started); s.Now.IsZero() || waited >= time.Hour {
			t.Fatalf("the next pass is at %s, when Tekton has counted %s", s.Now, waited)
		}
	}
	s.pass(time.Minute)
	s.Finish("going")
	s.want("missed")
	if counted := s.Now.Sub(s.Copy("missed").Started); counted > time.Second {
		t.Errorf("at its release the run has used %s", counted)
	}
}

func TestGracefulCancelAtTheGateEndsTheRun(t *testing.T) {
	s := newScene(t, "lock: strategy: Queue, mode: Paused")
	s.miss(PipelineRun("closed"))
	s.want()
	s.Store(s.Copy("closed").Spec(run.CancelledRunFinally).Run)
	s.miss(PipelineRun("unseen").Spec(run.StoppedRunFinally))
	if got := outline(s.Settle()); !slices.Equal(got, []string{"Cancelled closed", "Cancelled unseen"}) {
		t.Errorf("got %q", got)
	}
}

func TestStalledRunGivesUpItsSlotAndWaitsForItAgain(t *testing.T) {
	s := newScene(t, shared+"limit: 1, queue: {timeout: 5m}")
	s.Submit(PipelineRun("unlucky").In("other"), PipelineRun("healthy"))
	s.want("unlucky")
	s.stall("unlucky")
	s.want()
	s.wantGate("unlucky", false)
	s.pass(2 * time.Second)
	s.want("healthy")
	s.wantWhy("unlucky", "keeping no slot")

	s.pass(9 * time.Minute)
	s.FailOver()
	clear(s.Stalls)
	s.want()
	s.wantWhy("unlucky", "waiting for a slot")
	s.Finish("healthy")
	s.want("unlucky")
	s.wantGate("unlucky", true)
}

func TestStalledRunKeepsItsSlotIfItHasCreatedATaskAfterAll(t *testing.T) {
	s := newScene(t, shared+"limit: 1")
	s.Submit(PipelineRun("unlucky"), PipelineRun("next"))
	s.want("unlucky")
	s.stall("unlucky")
	s.want()
	s.Store(TaskRun("task").ChildOf(s.Copy("unlucky")).Run)
	s.pass(time.Minute)
	s.want()
	s.Store(s.Copy("unlucky").With(func(r *run.Run) { r.HasTasks = true }).Run)
	s.want()
	s.wantGate("unlucky", true)
}

func TestStalledRunKeepsTheOrderOfItsLockAndLeavesThePool(t *testing.T) {
	s := newScene(t, deployLock, shared+"limit: 1")
	s.Submit(PipelineRun("first").Label("job=deploy"), PipelineRun("second").Label("job=deploy"), PipelineRun("build").In("other"))
	s.want("first")
	s.stall("first")
	s.want()
	s.pass(5 * time.Minute)
	s.want("build")
	s.Finish("build")
	s.want()
	clear(s.Stalls)
	s.want("first")
}

func TestRunBehindAStalledOneKeepsNoOtherTeamOut(t *testing.T) {
	for _, pool := range []string{"limit: 1", "limit: 1, queue: {reserveAfter: 0s}"} {
		t.Run(pool, func(t *testing.T) {
			s := newScene(t, deployLock, shared+pool)
			s.Submit(PipelineRun("first").Label("job=deploy"), PipelineRun("second").Label("job=deploy"))
			s.want("first")
			s.stall("first")
			s.want()
			for i := range 9 {
				build := fmt.Sprint("build", i)
				s.pass(time.Minute)
				s.Submit(PipelineRun(build).In("other"))
				s.want(build)
				s.Finish(build)
			}
			s.wantWhy("second", "an older run's Pipeline")
		})
	}
}

func TestStalledRunKeepsJustOneSlotOfAStrictQueue(t *testing.T) {
	s := newScene(t, "q: strategy: Queue, limit: 2, queue: {reserveAfter: 0s}")
	s.Submit(PipelineRun("unlucky"))
	s.want("unlucky")
	s.stall("unlucky")
	s.want()
	s.pass(time.Minute)
	s.Submit(PipelineRun("second"), PipelineRun("third"))
	s.want("second")
	clear(s.Stalls)
	s.want("unlucky")
}

func TestStallDoesNotUndoAReleaseByHand(t *testing.T) {
	s := newScene(t, "freeze: strategy: Queue, mode: Paused")
	s.Submit(PipelineRun("hotfix"))
	hotfix := s.Copy("hotfix").Annotate(v1alpha1.AnnotationReleasedBy + "=admin").Run
	concurrency.Release(hotfix).Apply(hotfix)
	s.Store(hotfix)
	s.Resolve("hotfix")
	s.stall("hotfix")
	s.want()
	s.wantGate("hotfix", true)
}

func TestRunAtItsGateDoesNotWaitForTheQuotaThatItUses(t *testing.T) {
	s := newScene(t, "q: strategy: Queue, limit: 5, queue: {waitForQuota: true}")
	s.Quotas = claimQuota(Namespace, 1, 0)
	s.miss(PipelineRun("missed").Template("data"))
	s.want("missed")
}

func TestMissedCopyIsNotCancelledByItsOriginalsRequest(t *testing.T) {
	s := newScene(t, "lock: strategy: Queue, mode: Paused")
	s.miss(PipelineRun("rerun").Annotate(v1alpha1.AnnotationCancelRequestedBy + "=bob"))
	s.want()
	s.wantGate("rerun", false)
}

// A run that no control selected at admission had no UID yet, so its gate names every run of its generateName.
func TestCopyThatPassesTheGateByItsNameSaysSo(t *testing.T) {
	s := newScene(t, "lock: strategy: Queue")
	s.miss(PipelineRun("app-abcde").Annotate(v1alpha1.AnnotationGate + "=open:app-*"))
	s.want()
	if len(s.Problems) != 1 {
		t.Errorf("the problems are %q", s.Problems)
	}
}

// Tekton hands a task its run's arrival stamp, so the webhook's own counts only from the second of the task's creation.
func TestTaskThatWasHeldIsNotSaidToHaveSlippedPast(t *testing.T) {
	s := newScene(t, "heavy: strategy: Queue, runKind: TaskRun")
	s.Submit(TaskRun("build"))
	s.Store(s.Copy("build").With(func(r *run.Run) { r.BroughtArrival, r.Created = true, r.Arrived().Add(time.Second) }).Run)
	s.want("build")
	s.want()
	if len(s.Problems) > 0 {
		t.Errorf("the problems are %q", s.Problems)
	}
}
