package intake_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/waiting"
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
