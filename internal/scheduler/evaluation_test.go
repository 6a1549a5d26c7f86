package scheduler_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/scheduler"
)

func (s scene) slowFor(name string) {
	s.IsSlow = func(asked *scheduler.Evaluation) bool { return asked.Run.Name == name }
}

func TestSlowRuleOfATenantDelaysNoOtherNamespace(t *testing.T) {
	s := newScene(t, shared+"limit: 5", "own: strategy: Queue, queue: {"+byKind+"}")
	s.slowFor("slow")
	s.Submit(PipelineRun("slow"), PipelineRun("behind"), PipelineRun("neighbour").In("other"))
	s.want("neighbour")
	s.IsSlow = nil
	s.pass(time.Second)
	s.want("slow")
}

func TestRunThatIsSlowToRankUnderAClusterRuleDelaysOthersByASecondAtMost(t *testing.T) {
	s := newScene(t, shared+"limit: 5, queue: {"+byKind+"}")
	s.want()
	s.pass(time.Minute)
	s.slowFor("slow")
	s.Submit(PipelineRun("slow"), PipelineRun("neighbour").In("other"))
	s.want()
	s.pass(time.Second)
	s.want("neighbour")
}

func TestNewLeaderRanksAllRunsBeforeItStartsOne(t *testing.T) {
	s := newScene(t, shared+"queue: {"+byKind+"}")
	s.Submit(PipelineRun("going"), PipelineRun("older"))
	s.want("going")
	s.Submit(PipelineRun("release").In("other").Label("kind=release"))
	s.pass(time.Minute)
	s.FailOver()
	s.Finish("going")
	s.slowFor("release")
	s.want()
	s.pass(10 * time.Second)
	s.want()
	s.IsSlow = nil
	s.pass(10 * time.Second)
	s.want("release")
}

func TestNothingStartsBesideARunWhoseUseIsNotKnownYet(t *testing.T) {
	s := newScene(t, `q: strategy: Queue, capacity: {cpu: 4}, requests: "{'cpu': 3}"`)
	s.Submit(PipelineRun("waits"))
	s.Store(PipelineRun("unseen").StartedAt(1).Run)
	s.slowFor("unseen")
	s.want()
	s.IsSlow = nil
	s.pass(time.Second)
	s.want()
	s.Finish("unseen")
	s.want("waits")
}

func TestStreamOfNewRunsStopsNeitherStartsNorCancels(t *testing.T) {
	for name, tc := range map[string]struct {
		control    string
		namespaces []string
	}{
		"starts in one namespace": {shared + "limit: 500, queue: {" + byKind + "}", []string{"a"}},
		"starts in two":           {shared + "limit: 500, queue: {" + byKind + "}", []string{"a", "b"}},
		"cancels":                 {"q: strategy: Queue, queue: {maxLength: 2, " + byKind + "}", []string{Namespace}},
	} {
		s, actions := newScene(t, tc.control), 0
		s.want()
		s.pass(time.Minute)
		for i := range 100 {
			s.Submit(PipelineRun(fmt.Sprint("run-", i)).In(tc.namespaces[i%len(tc.namespaces)]))
			actions += len(s.ScheduleOnce().Actions)
			s.pass(200 * time.Millisecond)
		}
		if actions < 95 {
			t.Errorf("%s: there are %d for 100 runs", name, actions)
		}
	}
}

func TestEditBeforeTheFirstAnswerDoesNotRaiseAPriority(t *testing.T) {
	s := newScene(t, "q: strategy: Queue, queue: {"+byKind+"}")
	s.Submit(PipelineRun("going"), PipelineRun("older"))
	s.want("going")
	s.slowFor("edited")
	s.Submit(PipelineRun("edited"))
	s.want()
	s.Store(s.Copy("edited").Label("kind=release").Run)
	s.IsSlow = nil
	s.pass(time.Second)
	s.want()
	s.Finish("going")
	s.want("older")
}
