package intake_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func wantGate(s *clustertest.Cluster, name string, open bool) {
	s.T.Helper()
	if r := s.Copy(name); r.GateIsOpen() != open || r.GateIsClosed() == open {
		s.T.Fatalf("the gate of %s is %q", name, r.Annotations[v1alpha1.AnnotationGate])
	}
}

func TestMissedRunWaitsItsTurnAtItsGate(t *testing.T) {
	s := clustertest.New(t, "lock: strategy: Queue")
	s.Submit(PipelineRun("going"), PipelineRun("held"))
	s.Want("going")
	s.Miss(PipelineRun("missed"))
	s.Pass(time.Second)
	s.Submit(PipelineRun("later"))
	s.Want()
	wantGate(s, "missed", false)
	for _, next := range [][2]string{{"going", "held"}, {"held", "missed"}, {"missed", "later"}} {
		s.FailOver()
		s.Finish(next[0])
		s.Want(next[1])
		wantGate(s, next[1], true)
	}
}

// Tekton writes back the annotations with which its reconcile began. New ones stay, and so does the label of the release.
func TestRunStartsAlthoughTektonHasClosedItsGateAgain(t *testing.T) {
	s := clustertest.New(t, "lock: strategy: Queue")
	s.Submit(PipelineRun("going"))
	s.Want("going")
	s.Miss(PipelineRun("in-turn"))
	s.Miss(PipelineRun("by-hand"))
	s.Want()
	s.Store(s.Copy("by-hand").Label(v1alpha1.LabelReleased + "=true").Annotate(v1alpha1.AnnotationReleasedBy + "=admin").Run)
	s.Pass(5 * time.Second)
	s.Want("by-hand")
	wantGate(s, "by-hand", true)

	s.Finish("going")
	s.Want()
	s.Finish("by-hand")
	s.Want("in-turn")
	s.Store(s.Copy("in-turn").Annotate(v1alpha1.AnnotationGate + "=closed:in-turn").Run)
	s.Want()
	s.Pass(2 * time.Second)
	s.Want("in-turn")
	wantGate(s, "in-turn", true)
}

func TestCopyOfAReleasedRunGainsNothingFromItsStamps(t *testing.T) {
	s := clustertest.New(t, "lock: strategy: Queue")
	s.Submit(PipelineRun("original"), PipelineRun("going"), PipelineRun("held"))
	s.Want("original")
	original := s.Copy("original").Annotate(v1alpha1.AnnotationReleasedPast+"=cc/lock", v1alpha1.AnnotationReleasedBy+"=admin")
	s.Finish("original")
	s.Want("going")
	s.Miss(PipelineRun("copy").With(func(r *run.Run) {
		r.Labels, r.Annotations, r.BroughtArrival = original.Labels, original.Annotations, true
	}))
	s.Want()
	s.Finish("going")
	s.Want("held")
	wantGate(s, "copy", false)
}

func TestGateIsOpenedForARunThatWaitsForNoSlot(t *testing.T) {
	for name, b := range map[string]Builder{
		"no control selects it": PipelineRun("a"),
		"it has tasks":          PipelineRun("a").Label("job=deploy").With(func(r *run.Run) { r.HasTasks = true }),
	} {
		t.Run(name, func(t *testing.T) {
			s := clustertest.New(t, deployLock+", mode: Paused")
			s.Miss(b)
			s.Want()
			wantGate(s, "a", true)
		})
	}
}

// Tekton drops the Pipeline's labels if its own write of them meets a conflict.
func TestMissedRunIsNotWrittenToBeforeTektonHasResolvedIt(t *testing.T) {
	s := clustertest.New(t, "lock: strategy: Queue")
	s.Env.Config.GateMissedRuns = true
	s.Store(PipelineRun("missed").Run)
	s.Want()
	if notes(s) > 0 {
		t.Error("the run was written to")
	}
	s.Resolve("missed")
	s.Want("missed")
}

func TestRunThatNothingHeldSaysSo(t *testing.T) {
	s := clustertest.New(t, "lock: strategy: Queue")
	s.Miss(PipelineRun("missed"))
	s.Env.Config.GateMissedRuns = false
	s.Want()
	s.Want()
	if got, n := problems(s), notes(s); len(got) != 1 || !strings.Contains(got[0], "did not see this run") || n > 0 {
		t.Errorf("the problems are %q, after %d notes", got, n)
	}
}

func TestWaitAtTheGateUsesNoneOfTheRunsTimeout(t *testing.T) {
	s := clustertest.New(t, "lock: strategy: Queue")
	s.Submit(PipelineRun("going"))
	s.Want("going")
	s.Miss(PipelineRun("missed").With(func(r *run.Run) { r.Timeout = time.Hour }))
	for s.Want(); s.Now().Before(At(0).Add(5 * time.Hour)); s.Want() {
		s.Clock.SetTime(s.Next())
		if waited := s.Now().Sub(s.Copy("missed").Started); s.Now().IsZero() || waited >= time.Hour {
			t.Fatalf("the next pass is at %s, when Tekton has counted %s", s.Now(), waited)
		}
	}
	s.Pass(time.Minute)
	s.Finish("going")
	s.Want("missed")
	if counted := s.Now().Sub(s.Copy("missed").Started); counted > time.Second {
		t.Errorf("at its release the run has used %s", counted)
	}
}

func TestGracefulCancelAtTheGateEndsTheRun(t *testing.T) {
	s := clustertest.New(t, "lock: strategy: Queue, mode: Paused")
	s.Miss(PipelineRun("closed"))
	s.Want()
	s.Store(s.Copy("closed").Spec(run.CancelledRunFinally).Run)
	s.Miss(PipelineRun("unseen").Spec(run.StoppedRunFinally))
	s.Want("-closed", "-unseen")
	if a, b := s.Run("closed").SpecStatus, s.Run("unseen").SpecStatus; a != run.Cancelled || b != run.Cancelled {
		t.Errorf("they have %s and %s", a, b)
	}
}

func TestStalledRunGivesUpItsSlotAndWaitsForItAgain(t *testing.T) {
	s := clustertest.New(t, shared+"limit: 1, queue: {timeout: 5m}")
	s.Submit(PipelineRun("unlucky").In("other"), PipelineRun("healthy"))
	s.Want("unlucky")
	s.Stall("unlucky")
	s.Want()
	wantGate(s, "unlucky", false)
	s.Pass(2 * time.Second)
	s.Want("healthy")
	s.WantWhy("unlucky", "keeping no slot")

	s.Pass(9 * time.Minute)
	s.FailOver()
	s.EndStall("unlucky")
	s.Want()
	s.WantWhy("unlucky", "waiting for a slot")
	s.Finish("healthy")
	s.Want("unlucky")
	wantGate(s, "unlucky", true)
}

func TestStalledRunKeepsItsSlotIfItHasCreatedATaskAfterAll(t *testing.T) {
	s := clustertest.New(t, shared+"limit: 1")
	s.Submit(PipelineRun("unlucky"), PipelineRun("next"))
	s.Want("unlucky")
	s.Stall("unlucky")
	s.Want()
	s.Store(TaskRun("task").ChildOf(s.Copy("unlucky")).Run)
	s.Pass(time.Minute)
	s.Want()
	s.Store(s.Copy("unlucky").With(func(r *run.Run) { r.HasTasks = true }).Run)
	s.Want()
	wantGate(s, "unlucky", true)
}

func TestStalledRunKeepsTheOrderOfItsLockAndLeavesThePool(t *testing.T) {
	s := clustertest.New(t, deployLock, shared+"limit: 1")
	s.Submit(PipelineRun("first").Label("job=deploy"), PipelineRun("second").Label("job=deploy"), PipelineRun("build").In("other"))
	s.Want("first")
	s.Stall("first")
	s.Want()
	s.Pass(5 * time.Minute)
	s.Want("build")
	s.Finish("build")
	s.Want()
	s.EndStall("first")
	s.Want("first")
}

func TestRunBehindAStalledOneKeepsNoOtherTeamOut(t *testing.T) {
	for _, pool := range []string{"limit: 1", "limit: 1, queue: {reserveAfter: 0s}"} {
		t.Run(pool, func(t *testing.T) {
			s := clustertest.New(t, deployLock, shared+pool)
			s.Submit(PipelineRun("first").Label("job=deploy"), PipelineRun("second").Label("job=deploy"))
			s.Want("first")
			s.Stall("first")
			s.Want()
			for i := range 9 {
				build := fmt.Sprint("build", i)
				s.Pass(time.Minute)
				s.Submit(PipelineRun(build).In("other"))
				s.Want(build)
				s.Finish(build)
			}
			s.WantWhy("second", "an older run's Pipeline")
		})
	}
}

func TestStalledRunKeepsJustOneSlotOfAStrictQueue(t *testing.T) {
	s := clustertest.New(t, "q: strategy: Queue, limit: 2, queue: {reserveAfter: 0s}")
	s.Submit(PipelineRun("unlucky"))
	s.Want("unlucky")
	s.Stall("unlucky")
	s.Want()
	s.Pass(time.Minute)
	s.Submit(PipelineRun("second"), PipelineRun("third"))
	s.Want("second")
	s.EndStall("unlucky")
	s.Want("unlucky")
}

func TestStallDoesNotUndoAReleaseByHand(t *testing.T) {
	s := clustertest.New(t, "freeze: strategy: Queue, mode: Paused")
	s.Submit(PipelineRun("hotfix"))
	hotfix := s.Copy("hotfix").Annotate(v1alpha1.AnnotationReleasedBy + "=admin").Run
	concurrency.Release(hotfix).Apply(hotfix)
	s.Store(hotfix)
	s.Resolve("hotfix")
	s.Stall("hotfix")
	s.Want()
	wantGate(s, "hotfix", true)
}

func TestRunAtItsGateDoesNotWaitForTheQuotaThatItUses(t *testing.T) {
	s := clustertest.New(t, "q: strategy: Queue, limit: 5, queue: {waitForQuota: true}")
	s.SetClaimQuota(Namespace, 1, 0)
	s.Miss(PipelineRun("missed").Template("data"))
	s.Want("missed")
}

func TestMissedCopyIsNotCancelledByItsOriginalsRequest(t *testing.T) {
	s := clustertest.New(t, "lock: strategy: Queue, mode: Paused")
	s.Miss(PipelineRun("rerun").Annotate(v1alpha1.AnnotationCancelRequestedBy + "=bob"))
	s.Want()
	wantGate(s, "rerun", false)
}

// A run that no control selected at admission had no UID yet, so its gate names every run of its generateName.
func TestCopyThatPassesTheGateByItsNameSaysSo(t *testing.T) {
	s := clustertest.New(t, "lock: strategy: Queue")
	s.Miss(PipelineRun("app-abcde").Annotate(v1alpha1.AnnotationGate + "=open:app-*"))
	s.Want()
	if len(problems(s)) != 1 {
		t.Errorf("the problems are %q", problems(s))
	}
}

// Tekton hands a task its run's arrival stamp, so the webhook's own counts only from the second of the task's creation.
func TestTaskThatWasHeldIsNotSaidToHaveSlippedPast(t *testing.T) {
	s := clustertest.New(t, "heavy: strategy: Queue, runKind: TaskRun")
	s.Submit(TaskRun("build"))
	s.Store(s.Copy("build").With(func(r *run.Run) { r.BroughtArrival, r.Created = true, r.Arrived().Add(time.Second) }).Run)
	s.Want("build")
	s.Want()
	if len(problems(s)) > 0 {
		t.Errorf("the problems are %q", problems(s))
	}
}
