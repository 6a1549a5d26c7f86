package intake_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/scheduler"
)

const byPeak = "compute: strategy: Queue, capacity: {cpu: 4}, requests: peak"

// localTask and remoteTask are tasks whose Tasks are named for their CPUs.
func localTask(name string, cpus int) string {
	return fmt.Sprintf("%s, taskRef: {name: '%d'}", name, cpus)
}

func remoteTask(name string, cpus int) string {
	return fmt.Sprintf("%s, taskRef: {name: '%d', resolver: git}", name, cpus)
}

func sized(s story) story {
	s.Tasks.CPUs = map[string]string{"1": "1", "2": "2", "3": "3", "5": "5"}
	return s
}

// started lets the polls of a moment pass, and returns the runs that have then started.
func (s story) started() (names []string) {
	for range 10 {
		for _, write := range s.Play() {
			names = append(names, write.After.Name)
		}
		s.Pass(200 * time.Millisecond)
	}
	return names
}

func TestRunGivesBackWhatItsRemainingTasksCannotNeed(t *testing.T) {
	withEachMishap(t, []string{byPeak}, func(s story, end func(string, ...string)) {
		sized(s).submit(chain(localTask("clone", 1), localTask("build", 3), localTask("report", 1)), "a", "b")
		s.Want("a")
		s.WantWhy("b", "3 of cpu")
		end("a-clone")
		// Neither an edit of the run nor one of its Task frees any of what it holds.
		s.Store(s.Copy("a").Annotate(v1alpha1.AnnotationRequestPrefix + "cpu=0").Run)
		s.Want()
		s.Store(s.Copy("a").With(func(r *run.Run) { delete(r.Annotations, v1alpha1.AnnotationRequestPrefix+"cpu") }).Run)
		end("a-build", "b")
	})
}

func TestPeakAboveTheCapacityTakesAllOfItIfItsTasksCanTakeTurns(t *testing.T) {
	s := sized(story{clustertest.New(t, byPeak)})
	s.submit("tasks: [{name: "+localTask("x", 3)+"}, {name: "+localTask("z", 3)+"}]", "wide")
	s.submit(chain(localTask("x", 5)), "huge")
	s.submit(chain(localTask("x", 1)), "small")
	s.Want("wide")
	s.WantWhy("huge", "larger capacity")
	s.Submit(s.Script(PipelineRun("told").Annotate(v1alpha1.AnnotationRequestPrefix+"cpu=0"), chain(localTask("x", 5))))
	s.Want("told")
}

func TestRemoteTasksAreFetchedOnlyNearTheFront(t *testing.T) {
	for _, queue := range []string{"", "reserveAfter: 0s"} {
		s := sized(story{clustertest.New(t, byPeak+", queue: {"+queue+"}")})
		for i := range 100 {
			s.submit(chain(remoteTask("work", 3)), fmt.Sprint("r", i))
		}
		for i := range 3 {
			if got := strings.Join(s.started(), " "); got != fmt.Sprint("r", i) {
				t.Fatalf("with {%s}, %q started in turn %d", queue, got, i)
			}
			if n := len(s.Tasks.Requested); n != i+1+scheduler.FrontLength {
				t.Errorf("with {%s}, %d runs have requests in turn %d", queue, n, i)
			}
			s.Finish(fmt.Sprint("r", i, "-work"))
		}
		s.WantWhy("r99", "ahead of it")
	}
}

func TestRunsThatWaitForALockOrARareResourceKeepNobodyFromTheFront(t *testing.T) {
	for name, tc := range map[string]struct{ control, spec string }{
		"a lock":          {"lock: strategy: Queue, selector: {matchLabels: {tenant: a}}", "requests: peak"},
		"a rare resource": {"", "requests: \"[peak, 'tenant' in labels ? ['gpu'] : []]\""},
	} {
		t.Run(name, func(t *testing.T) {
			controls := []string{"cluster: strategy: Queue, scope: Cluster, capacity: {cpu: 4, gpu: 1}, " + tc.spec}
			if tc.control != "" {
				controls = append(controls, tc.control)
			}
			s := sized(story{clustertest.New(t, controls...)})
			for i := range 3 * scheduler.FrontLength {
				s.Submit(s.Script(PipelineRun(fmt.Sprint("a", i)).Label("tenant=a"), chain(remoteTask("work", 1))))
			}
			s.Submit(s.Script(PipelineRun("other").In("other"), chain(remoteTask("work", 1))))
			if got := strings.Join(s.started(), " "); got != "a0 other" || len(s.Tasks.Requested) > 2+scheduler.FrontLength {
				t.Errorf("%q started, and %d runs have requests", got, len(s.Tasks.Requested))
			}
		})
	}
}

func TestRunWhoseTasksCannotBeFetchedStartsAndIsCountedLater(t *testing.T) {
	s := sized(story{clustertest.New(t, byPeak)})
	s.Tasks.OriginIsDown = true
	s.submit(chain(remoteTask("first", 1), remoteTask("second", 3)), "a")
	if got := s.started(); got != nil {
		t.Fatalf("%v started at once", got)
	}
	s.WantWhy("a", "its Tasks to be fetched")
	s.Pass(20 * time.Second)
	s.Want("a")
	if told := s.Told(events.PeakInDoubt); len(told) != 1 || len(s.Tasks.Requested) > 0 {
		t.Errorf("it was told %q, and the requests of %v are left", told, s.Tasks.Requested)
	}
	s.Tasks.OriginIsDown = false
	s.end("a-first")
	s.submit(chain(localTask("work", 2)), "b")
	s.Want()
}

func TestRunIsMeasuredAgainBeforeItStarts(t *testing.T) {
	s := sized(story{clustertest.New(t, byPeak, "lock: strategy: Queue, selector: {matchLabels: {lock: x}}")})
	s.submit(chain(localTask("work", 2)), "other")
	for _, name := range []string{"a", "b"} {
		s.Submit(s.Script(PipelineRun(name).Label("lock=x"), chain(localTask("work", 1))))
	}
	s.Want("other", "a")
	s.Tasks.CPUs["1"] = "3"
	s.Pass(time.Hour)
	s.end("a-work")
	s.WantWhy("b", "3 of cpu")
	s.end("other-work", "b")
}

func TestNoBoundCancelsARunThatMayFitWhileItsTasksAreFetched(t *testing.T) {
	for _, bound := range []string{"maxLength: 0", "maxLength: 0, reserveAfter: 0s", "timeout: 1ms"} {
		s := sized(story{clustertest.New(t, "compute: strategy: Queue, capacity: {cpu: 100}, requests: peak, queue: {"+bound+"}")})
		const runs = scheduler.FrontLength + 4
		for i := range runs {
			s.submit(chain(remoteTask("work", 1)), fmt.Sprint("r", i))
		}
		s.started()
		if status := s.Status("compute"); status.Running != runs {
			t.Errorf("under %s, %d have started", bound, status.Running)
		}
	}
}

func TestRaisedCapacityMakesNoRunGiveBackWhatItStillNeeds(t *testing.T) {
	s := sized(story{clustertest.New(t, byPeak)})
	matrix := func(values string) string { return ", matrix: {params: [{name: shard, value: [" + values + "]}]}" }
	s.submit(chain(localTask("wide", 2)+matrix("a, b, c, d, e"), localTask("narrow", 2)+matrix("a, b, c")), "a")
	s.Want("a")
	s.SetControls(strings.Replace(byPeak, "4", "12", 1))
	for i := range 5 {
		s.end(fmt.Sprint("a-wide-", i))
	}
	if got := fmt.Sprint(s.Status("compute").Resources); got != "[{cpu 4 12}]" {
		t.Errorf("it holds %s", got)
	}
}

func TestRunWhoseRequestsCannotBeMadeStarts(t *testing.T) {
	s := sized(story{clustertest.New(t, byPeak)})
	s.Tasks.RequestErr = clustertest.ErrTimeout
	s.submit(chain(remoteTask("work", 1)), "a")
	s.started()
	s.Pass(time.Minute)
	s.Want("a")
}

func TestCapacityThatNoRunAsksForIsReported(t *testing.T) {
	s := sized(story{clustertest.New(t, "compute: strategy: Queue, capacity: {cpu: 4}")})
	s.submit(chain(localTask("work", 3)), "a", "b")
	s.Want("a", "b")
	if got := fmt.Sprint(s.Status("compute").Conditions); !strings.Contains(got, "requests: peak") {
		t.Errorf("its conditions are %s", got)
	}
}
