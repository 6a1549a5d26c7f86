package intake_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/waiting"
	"github.com/tekton-usher/usher/internal/workload"
)

func edit(s *clustertest.Cluster, controls ...string) {
	s.Pass(time.Second)
	s.SetControls(controls...)
	s.Pass(time.Second)
}

func pool(memory string) string { return "pool: strategy: Queue, capacity: {memory: " + memory + "}" }

func TestSlipInACapacityCancelsNoRun(t *testing.T) {
	for _, slip := range []string{"32Mi", "0"} {
		s := clustertest.New(t, pool("16Gi"))
		s.Submit(Asking("going", "memory=16Gi"), Asking("waiting", "memory=16Gi"))
		s.Want("going")
		edit(s, pool(slip))
		s.Want()
		s.FailOver()
		s.Pass(time.Hour)
		s.Submit(PipelineRun("small"))
		s.Want("small")
		s.WantWhy("waiting", "the whole capacity is "+slip)
		s.Finish("going")
		edit(s, pool("16Gi"))
		s.Want("waiting")
	}
}

func TestOnlyANewRunThatCanNeverFitIsCancelled(t *testing.T) {
	for name, tc := range map[string]struct {
		capacity, then string
		want           []string
	}{
		"after the grace":                  {"8Gi", "8Gi", []string{"-new"}},
		"unless the control is corrected":  {"8Gi", "16Gi", []string{"new"}},
		"or its resource is switched off":  {"8Gi", "0", nil},
		"not while its resource is 0":      {"0", "0", nil},
		"nor after it has arrived under 0": {"0", "8Gi", nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := clustertest.New(t, pool(tc.capacity))
			s.Submit(Asking("new", "memory=16Gi"))
			s.Want()
			s.Pass(scheduler.OversizedGrace - time.Minute)
			s.Want()
			edit(s, pool(tc.then))
			s.Pass(scheduler.OversizedGrace)
			s.Want(tc.want...)
		})
	}
}

func TestRunIsCancelledOnlyFromTheGroupThatItArrivedIn(t *testing.T) {
	for name, tc := range map[string]struct{ control, right, wrong string }{
		"a misspelt key":             {"c: strategy: Cancel, ", "groupBy: [pr]", "groupBy: [rp]"},
		"a key that is left out":     {"c: strategy: Cancel, ", "groupBy: [pr]", ""},
		"a queue that gets too long": {"c: strategy: Queue, queue: {maxLength: 1}, ", "groupBy: [pr]", "groupBy: [rp]"},
	} {
		t.Run(name, func(t *testing.T) {
			const three = "three: strategy: Queue, limit: 3"
			s := clustertest.New(t, tc.control+tc.right, three)
			for i := range 6 {
				s.Submit(PipelineRun(fmt.Sprint("pr", i)).Label(fmt.Sprint("pr=", i)))
			}
			s.Want("pr0", "pr1", "pr2")
			edit(s, tc.control+tc.wrong, three)
			s.Submit(PipelineRun("seventh").Label("pr=6"))
			s.Want()
			if running := waiting.RunningIn(s.Groups()); len(running) != 3 {
				t.Errorf("%d runs count as running", len(running))
			}
			// Nor can a run be superseded from a group that it was started in meanwhile.
			for _, name := range []string{"pr0", "pr1", "pr2"} {
				s.Finish(name)
			}
			s.Want("pr3")
		})
	}
}

func TestCorrectedControlSupersedesAgain(t *testing.T) {
	s := clustertest.New(t, "c: strategy: Cancel, groupBy: [pr]")
	s.Submit(PipelineRun("old").Label("pr=1"), PipelineRun("other").Label("pr=2"))
	s.Want("old", "other")
	edit(s, "c: strategy: Cancel, groupBy: [rp]")
	s.Want()
	edit(s, "c: strategy: Cancel, groupBy: [pr]")
	s.Submit(PipelineRun("new").Label("pr=1"))
	s.Want("-old", "new")
}

func TestNewControlWithAMisspeltKeyCancelsNoRun(t *testing.T) {
	s := clustertest.New(t)
	s.Submit(PipelineRun("a").Label("pr=1"))
	s.Resolve("a")
	edit(s, "c: strategy: Cancel, groupBy: [rp]")
	s.Submit(PipelineRun("b").Label("pr=2"))
	s.Want()
}

func TestOversizedRunPushesNoOtherOutOfItsQueue(t *testing.T) {
	const cpu = v1alpha1.AnnotationRequestPrefix + "cpu="
	s := clustertest.New(t, "q: strategy: Queue, capacity: {cpu: 2}, queue: {maxLength: 1}")
	s.Submit(PipelineRun("going").Annotate(cpu+"2"), PipelineRun("next").Annotate(cpu+"2"))
	s.Want("going")
	s.Submit(PipelineRun("huge").Annotate(cpu + "20"))
	s.Want("-huge")
}

// startedAfterAnEdit has a run that arrived under groupBy [pr], and has just been started under another grouping.
func startedAfterAnEdit(t *testing.T, first Builder, grouping string) *clustertest.Cluster {
	t.Helper()
	s := clustertest.New(t, "c: strategy: Cancel, mode: Paused, groupBy: [pr]")
	s.Pass(time.Second)
	s.Submit(first.Label("pr=1"))
	s.Want()
	edit(s, "c: strategy: Cancel, "+grouping)
	fetch(s, "first", "env=prod")
	if got := outline(s); !slices.Equal(got, []string{"start first"}) {
		t.Fatalf("got %q", got)
	}
	return s
}

func TestRunKeepsTheSlotThatItWasStartedInAfterAnEdit(t *testing.T) {
	second := func() Builder { return PipelineRun("second").Label("pr=2", "env=prod").Param("env", "prod") }
	t.Run("for a new leader, before Tekton has its Pipeline's labels", func(t *testing.T) {
		s := startedAfterAnEdit(t, remote("first"), "groupBy: [env]")
		s.FailOver()
		s.Submit(second())
		s.Want()
		s.Resolve("first")
		s.Want()
		s.Finish("first")
		s.Want("second")
	})
	t.Run("once it is deleted, and only its pod tells its group", func(t *testing.T) {
		s := startedAfterAnEdit(t, PipelineRun("first").Param("env", "prod"), "groupByParams: [env]")
		first := s.Copy("first")
		s.Pods.Put(&workload.Pod{
			Namespace: first.Namespace, Name: "pod", Owner: run.Owner{Kind: run.TaskRun, UID: "task"},
			Labels: first.Label(v1alpha1.LabelPipelineRun+"=first", v1alpha1.LabelPipelineRunUID+"="+string(first.UID)).Labels,
		})
		s.Delete("first")
		s.FailOver()
		s.Submit(second())
		s.Want()
		s.Pods.Clear()
		s.Want("second")
	})
}

func TestRunThatWasStartedAfterAnEditIsSupersededOnlyWhereItArrived(t *testing.T) {
	for name, meanwhile := range map[string]func(*clustertest.Cluster){
		"by the same leader": func(*clustertest.Cluster) {}, "by a new leader": (*clustertest.Cluster).FailOver,
	} {
		t.Run(name, func(t *testing.T) {
			s := startedAfterAnEdit(t, PipelineRun("first").Label("env=prod"), "groupBy: [env]")
			// Later releases must read this.
			const want = `{"uid":"first","controls":{"cc/c":{"arrivedIn":"1f4b946ba11af693199a"}}}`
			if got := s.Run("first").Annotations[v1alpha1.AnnotationQueueRecord]; got != want {
				t.Errorf("the record is %s", got)
			}
			s.Resolve("first")
			meanwhile(s)
			s.Submit(PipelineRun("other").Label("pr=2", "env=prod"))
			s.Want()
			edit(s, "c: strategy: Cancel, groupBy: [pr]")
			s.Want("other")
			meanwhile(s)
			s.Submit(PipelineRun("newer").Label("pr=1"))
			s.Want("-first", "newer")
		})
	}
}

func TestEditOfAGroupingKeyWritesToNoWaitingRun(t *testing.T) {
	s := clustertest.New(t, "c: strategy: Queue, mode: Paused, groupBy: [pr]")
	s.Submit(PipelineRun("waiting").Label("pr=1", "env=prod"))
	edit(s, "c: strategy: Queue, mode: Paused, groupBy: [env]")
	s.Want()
	if written := notes(s); written > 0 {
		t.Errorf("%d writes", written)
	}
}
