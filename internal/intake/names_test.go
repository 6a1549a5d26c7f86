package intake_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

const slotOfEnvs = v1alpha1.AnnotationSlotPrefix + "envs"

// wantNames takes run=name.
func (s story) wantNames(pairs ...string) {
	s.T.Helper()
	for name, want := range Pairs(pairs...) {
		if got := s.Run(name).Annotations[slotOfEnvs]; got != want {
			s.T.Errorf("%s has the slot %q; want %q", name, got, want)
		}
	}
}

func TestNameThatHasBeenFreeLongestGoesFirst(t *testing.T) {
	withEachMishap(t, []string{"envs: strategy: Queue, slots: [qa1, qa2, qa3]"}, func(s story, end func(string, ...string)) {
		s.Submit(PipelineRun("a"), PipelineRun("b"), PipelineRun("c"))
		s.Want("a", "b", "c")
		for _, name := range []string{"c", "a"} {
			s.Pass(time.Second)
			s.Want()
			end(name)
		}
		s.Submit(PipelineRun("d"), PipelineRun("e"), PipelineRun("f").Annotate(slotOfEnvs+"=qa1"))
		s.Want("d", "e")
		s.wantNames("a=qa1", "b=qa2", "c=qa3", "d=qa3", "e=qa1", "f=")
		s.WantWhy("f", "waiting for one of 3 named slots")
		if got := strings.Join(s.Status("envs").SlotsInUse, " "); got != "qa1 qa2 qa3" {
			s.T.Errorf("the slots in use are %s", got)
		}
		end("b", "f")
		s.wantNames("f=qa2")
	})
}

func TestStartThatWasNeverSentUsesUpNoName(t *testing.T) {
	s := story{clustertest.New(t, "envs: strategy: Queue, slots: [qa1, qa2]")}
	s.Submit(PipelineRun("a"))
	s.Work()
	s.Pass(time.Minute) // The decision expires in its lane.
	s.Want("a")
	s.wantNames("a=qa1")
}

func TestNameThatIsTakenOffTheListStaysWithItsRun(t *testing.T) {
	s := story{clustertest.New(t, "envs: strategy: Queue, slots: [qa1]")}
	s.Submit(PipelineRun("a"), PipelineRun("b"), PipelineRun("c"))
	s.Want("a")
	s.SetControls("envs: strategy: Queue, slots: [qa2]")
	s.Want("b")
	s.end("a")
	s.SetControls("envs: strategy: Queue, slots: [qa1, qa2]")
	s.Want("c")
	s.wantNames("a=qa1", "b=qa2", "c=qa1")
}

func TestRunWithoutANameStillCounts(t *testing.T) {
	s := story{clustertest.New(t, "envs: strategy: Queue")}
	s.Submit(PipelineRun("a"), PipelineRun("b"), PipelineRun("c"))
	s.Want("a")
	s.SetControls("envs: strategy: Queue, slots: [qa1, qa2]")
	s.Want("b")
	s.wantNames("a=", "b=qa1")
}

func TestReleaseThatGetsNoAnswerKeepsItsName(t *testing.T) {
	s := story{clustertest.New(t, "envs: strategy: Queue, slots: [qa1, qa2]")}
	s.BeforeWrite = func(r *run.Run) error { return map[string]error{"a": clustertest.ErrTimeout}[r.Name] }
	s.Submit(PipelineRun("a"))
	s.Want()
	s.Submit(PipelineRun("b"))
	s.Want("b")
	s.BeforeWrite = nil
	s.Pass(time.Second)
	s.Want("a")
	s.wantNames("a=qa1", "b=qa2")
}

func TestRunThatTheWebhookMissedCannotChooseItsName(t *testing.T) {
	s := story{clustertest.New(t, "envs: strategy: Queue, slots: [qa1, qa2]")}
	s.Submit(PipelineRun("a"))
	s.Want("a")
	s.Miss(PipelineRun("forged").Annotate(slotOfEnvs + "=qa1"))
	s.Want("forged")
	s.wantNames("forged=qa2")
}

func TestTasksChildrenAndBorrowersHaveTheNameOfTheSlotThatTheyUse(t *testing.T) {
	withEachMishap(t, []string{"envs: strategy: Queue, slots: [qa1, qa2], queue: {lend: true}"},
		func(s story, end func(string, ...string)) {
			s.submit(chain(calls("ship", work)), "a")
			s.Want("a")
			s.Submit(createdBy("a-ship-work", "one"), createdBy("a-ship-work", "two"), createdBy("a-ship-work", "three"), PipelineRun("other"))
			s.Want("one", "two")
			end("one", "three")
			s.wantNames("a-ship=qa1", "a-ship-work=qa1", "one=qa1", "two=qa2", "three=qa1")
		})
}

func TestSectionKeepsItsName(t *testing.T) {
	withEachMishap(t, []string{lockOn("envs", "deploy, test", "slots: [qa1, qa2]")}, func(s story, end func(string, ...string)) {
		s.submit(chain("deploy", "dns", "test"), "a")
		s.Want("a-deploy")
		end("a-deploy")
		s.submit(chain("deploy"), "b", "c")
		s.Want("b-deploy")
		end("a-dns", "a-test")
		s.wantNames("a-deploy=qa1", "a-dns=", "a-test=qa1", "b-deploy=qa2")
	})
}
