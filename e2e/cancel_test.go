package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/e2e/cases"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/run"
)

func TestSupersededRunGoesToTheEndOnPlainTekton(t *testing.T) {
	s := space(t, PlainTekton)
	s.Create(cases.SupersededRun)
	s.Await("first", Succeeded)
	s.Await("second", Succeeded)
}

func TestSupersededRunIsCancelled(t *testing.T) {
	s := space(t)
	s.Create(strings.Replace(cases.SupersededRun, `seconds: "5"`, `seconds: "3000"`, 1))
	Contains(t, s.Await("first", Cancelled).Annotations[v1alpha1.AnnotationCancelledBy], "ConcurrencyControl lint", "superseded", "second")
	s.Await("second", Succeeded)
}

// Old Tektons put the run's own name back into tekton.dev/pipeline once it has started.
func TestRemotePipelineIsSupersededByItsName(t *testing.T) {
	s := space(t, Strict)
	ref := env.AnyOrigin(t).Ref("pipeline")
	s.Control("remote", "selector: {matchLabels: {tekton.dev/pipeline: remote}}, strategy: Cancel")
	s.Submit(PipelineRun("first").Long().RemotePipeline(ref))
	s.AwaitPod("first")
	s.Submit(PipelineRun("second").RemotePipeline(ref))
	s.Await("first", Cancelled)
	s.Await("second", Succeeded)
}

func TestEachStrategyEndsTheOlderRunItsOwnWay(t *testing.T) {
	t.Parallel()
	for spec, want := range map[string]struct {
		status  run.Status
		reports bool
	}{
		"strategy: Cancel":           {run.Cancelled, false},
		"strategy: GracefullyCancel": {run.CancelledRunFinally, true},
		"strategy: GracefullyStop":   {run.StoppedRunFinally, true},
		"groupBy: [app]":             {run.CancelledRunFinally, true},
	} {
		t.Run(spec, func(t *testing.T) {
			s := space(t)
			s.Control("newest", spec)
			s.Submit(PipelineRun("old").Long().Finally())
			s.AwaitPod("old")
			s.Submit(PipelineRun("new"))
			Contains(t, s.AwaitEvent("old", "Superseded"), "ConcurrencyControl newest", "PipelineRun new")
			Same(t, "spec.status", s.Get("old").SpecStatus, want.status)
			if want.status == run.StoppedRunFinally {
				Contains(t, s.AwaitHeld("new"), "older run to stop")
				s.EndPod("old")
			}
			s.Await("new", Succeeded)
			Contains(t, s.AwaitEvent("new", "Released"), "ConcurrencyControl newest")
			_, reported := assistantsOfTasks(s)["report"]
			Same(t, "whether the finally task ran", reported, want.reports)
		})
	}
}

func TestGracefulStopWaitsOnlyForTheTaskThatHasStarted(t *testing.T) {
	env.Needs(t, PendingTaskRuns)
	s := space(t)
	s.Control("newest", "strategy: GracefullyStop")
	s.Control("one", "runKind: TaskRun, strategy: Queue, groupBy: [tekton.dev/pipelineRun]")
	old := PipelineRun("old").Long().Matrix(4)
	old.LastTask().Retries = 1
	s.Submit(old.Finally())
	s.AwaitPod("old")
	s.AwaitControl("one", "holding three tasks", func(status v1alpha1.ControlStatus) bool { return status.Waiting == 3 })
	s.Submit(PipelineRun("new"))
	s.AwaitControl("one", "holding no task", func(status v1alpha1.ControlStatus) bool { return status.Waiting == 0 })
	s.EndPod("old")
	s.Await("new", Succeeded)
	var started []string
	for _, task := range List(s, cluster.TaskRuns) {
		if task.Parent.Name == "old" && task.PodName != "" {
			started = append(started, task.Labels[v1alpha1.LabelPipelineTask])
		}
	}
	Same(t, "the tasks of the stopped run that had a pod", fmt.Sprint(slices.Sorted(slices.Values(started))), "[report work]")
}

func TestSlotIsOccupiedUntilThePodsHaveStopped(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*Space){
		"cancelled": func(s *Space) { s.Kubectl(SetStatus("old", run.Cancelled)...) },
		"deleted":   func(s *Space) { s.Kubectl("delete", "pipelinerun", "old") },
	} {
		t.Run(name, func(t *testing.T) {
			s := space(t, Strict)
			s.Control("one", "strategy: Queue")
			recorder := s.Record()
			s.Submit(PipelineRun("old").Long().Label("g=1").Annotate(sandbox.StopSeconds + "=5"))
			s.AwaitPod("old")
			s.Submit(PipelineRun("new").Label("g=1"))
			end(s)
			s.Await("new", Succeeded)
			peaks, _ := recorder.AwaitAllEnded(2).Peaks(ByLabel(run.PipelineRun, "g"))
			Same(t, "the peak", peaks["1"], 1)
		})
	}
}

func TestHandoverTimeoutStopsWaitingForTheOlderRun(t *testing.T) {
	s := space(t)
	s.Control("newest", "strategy: GracefullyStop, handoverTimeout: 2s")
	s.Submit(PipelineRun("old").Long())
	s.AwaitPod("old")
	s.Submit(PipelineRun("new"))
	s.Await("new", Succeeded)
	Same(t, "whether the older run has finished", s.Get("old").Finished(), false)
	Contains(t, s.AwaitEvent("new", "Released"), "handoverTimeout")
}

func TestOfRunsCreatedAtOnceTheNewestSurvive(t *testing.T) {
	s := space(t)
	s.Control("newest", "strategy: Cancel, limit: 2, groupByAnnotations: [branch]")
	var creates sync.WaitGroup
	for i := range 10 {
		creates.Go(func() {
			if _, err := PipelineRun(fmt.Sprint("run-", i)).Long().Annotate("branch=refs/heads/a b").
				Create(t.Context(), env.Client, s.Name); err != nil {
				t.Error(err)
			}
		})
	}
	creates.Wait()
	runs := List(s, cluster.PipelineRuns)
	slices.SortFunc(runs, func(a, b *run.Run) int { return a.Arrived().Compare(b.Arrived()) })
	s.Submit(PipelineRun("other-branch").Long().Annotate("branch=main"))
	for _, r := range runs[:8] {
		s.Await(r.Name, Cancelled)
		Eventually(t, func() error { return Unless(len(s.PodsOf(r.Name)) == 0, "%s still has a pod", r.Name) })
	}
	for _, name := range []string{runs[8].Name, runs[9].Name, "other-branch"} {
		s.EndPod(name)
		s.Await(name, Succeeded)
	}
}

func TestNewControlCancelsNothingUntilARunArrives(t *testing.T) {
	s := space(t)
	s.Submit(PipelineRun("a").Long(), PipelineRun("b").Long())
	s.AwaitPod("a")
	s.AwaitPod("b")
	AwaitNextSecond()
	s.Control("newest", "strategy: Cancel, limit: 2")
	s.Control("newest", "strategy: Cancel, limit: 1")
	s.AwaitControl("newest", "counting both", func(status v1alpha1.ControlStatus) bool { return status.Running == 2 })
	Same(t, "a's spec.status", s.Get("a").SpecStatus, run.StatusNone)

	s.Submit(PipelineRun("c"))
	s.Await("a", Cancelled)
	s.Await("b", Cancelled)
	s.Await("c", Succeeded)
}

func TestLabelThatComesLateTakesEffect(t *testing.T) {
	s := space(t)
	s.Control("newest", "selector: {matchLabels: {app: shop}}")
	s.Submit(PipelineRun("old").Long().Label("app=shop"))
	s.AwaitPod("old")
	Same(t, "whether the unlabelled run is held", s.Submit(PipelineRun("new").Long()).Held(), false)
	s.Kubectl("label", "pipelinerun", "new", "app=shop")
	s.Await("old", Cancelled)
}

func TestParkedRunStandsAsideUntilItArrivesAnew(t *testing.T) {
	s := space(t)
	s.Control("newest", "strategy: Cancel")
	s.Submit(PipelineRun("parked-early").UserPending(), PipelineRun("going").Long(), PipelineRun("parked-late").UserPending())
	s.AwaitPod("going")
	s.AwaitControl("newest", "counting one", func(status v1alpha1.ControlStatus) bool { return status.Running == 1 && status.Waiting == 0 })
	Same(t, "the going run's spec.status", s.Get("going").SpecStatus, run.StatusNone)

	s.Kubectl(SetStatus("parked-early", run.StatusNone, s.User("ci", "edit"))...)
	s.Await("going", Cancelled)
	s.Await("parked-early", Succeeded)
	Same(t, "whether the other is still parked", s.Get("parked-late").UserPending(), true)
}

func TestParkedRunArrivesAnewWhileTheWebhookIsDown(t *testing.T) {
	s := env.Space(t)
	s.Control("newest", "strategy: Cancel")
	s.Submit(PipelineRun("parked").UserPending().Long(), PipelineRun("going").Long())
	s.AwaitPod("going")
	env.Down(t, "webhook")

	s.Kubectl(SetStatus("parked", run.StatusNone, s.User("ci", "edit"))...)
	s.Await("going", Cancelled)
	s.EndPod("parked")
	s.Await("parked", Succeeded)
}

func TestCancellingAHeldRunStartsNothing(t *testing.T) {
	s := space(t)
	s.Control("one", "strategy: Queue")
	s.Submit(PipelineRun("going").Long(), PipelineRun("held").Finally().Template("data"), PipelineRun("last"))
	s.AwaitHeld("held")
	s.Kubectl(SetStatus("held", run.CancelledRunFinally, s.User("ci", "edit"))...)
	s.EndPod("going")
	s.Await("last", Succeeded)

	Same(t, "spec.status", s.Await("held", Cancelled).SpecStatus, run.Cancelled)
	Same(t, "the number of its pods", len(s.PodsOf("held")), 0)
	Same(t, "the number of claims", len(List(s, volumeapi.Claims)), 0)
}

func TestTaskThatTektonsCancelOverlookedIsCancelled(t *testing.T) {
	s := space(t)
	s.Control("newest", "strategy: Cancel")
	s.Submit(PipelineRun("old").Long())
	s.AwaitPod("old")
	s.Submit(PipelineRun("new"))
	old := s.Await("old", Cancelled)

	// Tekton's race is too rare to wait for, so this makes the child that it would have missed.
	late := TaskRun("late").Long()
	late.OwnerReferences = env.OwnedBy(old)
	s.Submit(late)
	s.Await("taskrun/late", Cancelled)
	Contains(t, s.AwaitEvent("late", "LeftGoing"), "old")
}

func TestChildPipelineRunsInItsRootsSlot(t *testing.T) {
	enableChildPipelines(t)
	s := env.Space(t, Strict)
	s.Control("newest", "strategy: Cancel")
	nested := func(b *Builder) *Builder {
		b.Spec.PipelineSpec = &pipelinev1.PipelineSpec{Tasks: []pipelinev1.PipelineTask{{Name: "child", PipelineSpec: b.Spec.PipelineSpec}}}
		return b
	}
	Eventually(t, func() error {
		_, err := nested(PipelineRun("root").Long()).Create(t.Context(), env.Client, s.Name)
		return err
	})
	s.AwaitPod("root-child")
	child, root := s.Get("root-child"), s.Get("root")
	Same(t, "the root's spec.status", root.SpecStatus, run.StatusNone)
	Same(t, "whether the child was released", child.Released(), false)
	Same(t, "the child's group", child.Labels[v1alpha1.LabelGroupPrefix+"newest"], root.Labels[v1alpha1.LabelGroupPrefix+"newest"])

	s.Submit(nested(PipelineRun("next")))
	s.Await("root-child", Cancelled)
	s.Await("next", Succeeded)
}

// Tekton never finishes the cancel of a run with a child, and its assistant would keep a disk or a node for ever.
func TestSupersededRunWithAChildLeavesNoAssistant(t *testing.T) {
	enableChildPipelines(t)
	s := env.Space(t, Strict)
	s.Control("newest", "strategy: Cancel")
	root := PipelineRun("root").Long().Template("data")
	root.Spec.PipelineSpec.Tasks = append(root.Spec.PipelineSpec.Tasks,
		pipelinev1.PipelineTask{Name: "child", PipelineSpec: PipelineRun("").Spec.PipelineSpec})
	Eventually(t, func() error {
		_, err := root.Create(t.Context(), env.Client, s.Name)
		return err
	})
	s.AwaitPod("root-child")
	s.AwaitPod("root")
	Same(t, "the number of assistants", len(List(s, cluster.Assistants)), 1)

	s.Await(s.Submit(PipelineRun("next")).Name, Succeeded)
	Eventually(t, func() error { return Unless(len(List(s, cluster.Assistants)) == 0, "the assistant is still there") })
}

func TestGentlestStrategyApplies(t *testing.T) {
	s := space(t)
	s.Control("abrupt", "strategy: Cancel")
	s.Control("gentle", "strategy: GracefullyStop, limit: 5")
	s.Submit(PipelineRun("old").Long())
	s.AwaitPod("old")
	s.Submit(PipelineRun("new"))
	s.AwaitEvent("old", "Superseded")
	Same(t, "spec.status", s.Get("old").SpecStatus, run.StoppedRunFinally)
}

func TestRunThatCannotBeReleasedHoldsUpNoOther(t *testing.T) {
	s := space(t)
	s.Curse("cursed")
	s.Control("one", "strategy: Queue")
	s.Submit(PipelineRun("cursed"), PipelineRun("behind"))
	s.Await("behind", Succeeded)
	Contains(t, s.AwaitEvent("cursed", "WriteRefused"), "it is cursed")

	s.Kubectl("delete", "validatingadmissionpolicybinding", s.Name)
	s.Await("cursed", Succeeded)
}

func TestForeignRunIsLeftAlone(t *testing.T) {
	env.Needs(t, ManagedBy)
	s := space(t, Strict)
	s.Control("all", "strategy: Queue, mode: Paused")
	b := PipelineRun("foreign").Template("data")
	b.Spec.ManagedBy = new("example.com/other")
	admitted := s.Submit(b)
	Same(t, "spec.status", admitted.SpecStatus, run.StatusNone)
	Same(t, "the number of labels and annotations", len(admitted.Labels)+len(admitted.Annotations), len(b.Annotations))
}
