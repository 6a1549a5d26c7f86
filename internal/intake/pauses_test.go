package intake_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

// The clock begins at midnight.
const from1To3 = `pauses: [{schedule: "0 1 * * *", duration: 2h}]`

func TestPauseHoldsRunsUntilItEndsAndNothingOutsideIt(t *testing.T) {
	s := story{clustertest.New(t, "freeze: strategy: Queue, message: Ask in the release channel., "+from1To3)}
	s.Submit(PipelineRun("a"), PipelineRun("b"))
	s.Want("a", "b")
	wantStatus := func(reason, from string) {
		t.Helper()
		if status := s.Status("freeze"); status.Conditions[0].Reason != reason || status.Pause.From.UTC().Format(time.DateTime) != from {
			t.Errorf("the status is %+v; want %s and a pause from %s", status, reason, from)
		}
	}
	wantStatus(v1alpha1.ReasonEnforcing, "2026-01-01 01:00:00")
	s.Clock.SetTime(s.Next())
	s.Submit(PipelineRun("c"))
	s.Want()
	wantStatus(v1alpha1.ReasonPaused, "2026-01-01 01:00:00")
	const want = "position 1: waiting while ConcurrencyControl freeze is paused, until 2026-01-01 03:00 UTC. The control says: Ask"
	if s.Announce(); !strings.HasPrefix(s.Line("c"), want) {
		t.Errorf("the line is %q", s.Line("c"))
	}
	s.Pass(2*time.Hour - time.Second)
	s.Want()
	s.Pass(time.Second)
	s.Want("c")
	wantStatus(v1alpha1.ReasonEnforcing, "2026-01-02 01:00:00")
}

func TestPauseDoesNotCountTowardsAQueuesTimeout(t *testing.T) {
	s := story{clustertest.New(t, "lock: strategy: Queue, limit: 1, queue: {timeout: 30m}, "+from1To3)}
	s.Submit(PipelineRun("a"))
	s.Want("a")
	s.Pass(50 * time.Minute)
	s.Submit(PipelineRun("b"))
	s.Want()
	for _, step := range []time.Duration{time.Hour, 70 * time.Minute, 19 * time.Minute} {
		s.Pass(step)
		s.FailOver()
		s.Want()
	}
	s.Pass(2 * time.Minute)
	s.Want("-b")
}

func TestPauseLetsASectionAndAChildOfAStartedRunGoOn(t *testing.T) {
	s := story{clustertest.New(t, lockOn("env", "deploy, test", from1To3), "freeze: strategy: Queue, "+from1To3)}
	s.submit(chain("deploy", calls("ship", "{name: test, taskSpec: {}}")), "a")
	s.submit(chain("build", "deploy"), "b")
	s.Want("a", "b", "a-deploy")
	s.Pass(time.Hour)
	s.end("a-deploy", "a-ship-test")
	s.end("b-build")
	s.WantWhy("b-deploy", "is paused, until")
}

func TestRunIsWarnedAtOnceOfAPauseThatOutlastsItsTimeout(t *testing.T) {
	s := story{clustertest.New(t, lockOn("env", "deploy", from1To3))}
	s.Pass(time.Hour)
	s.Submit(s.Script(PipelineRun("a").With(func(r *run.Run) { r.Timeout = time.Hour }), chain("deploy")))
	if s.Want(); len(s.Told(events.TimeoutNear)) != 1 {
		t.Errorf("the warnings are %q", s.Told(events.TimeoutNear))
	}
}

func TestAuditSaysWhichRunsAPauseWouldHold(t *testing.T) {
	s := story{clustertest.New(t, "freeze: strategy: Queue, mode: Audit, "+from1To3)}
	s.Submit(PipelineRun("before"))
	s.Pass(time.Hour)
	s.Submit(PipelineRun("during"))
	s.Want()
	const want = "during: ConcurrencyControl freeze (all runs) would hold this run: it would be paused until 2026-01-01 03:00 UTC"
	if got := strings.Join(s.Told(events.WouldHold), "\n"); got != want {
		t.Errorf("got %s", got)
	}
}
