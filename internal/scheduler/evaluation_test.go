package scheduler_test

import (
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

func TestStreamOfNewRunsHoldsUpNoRankedOne(t *testing.T) {
	s := newScene(t, "q: strategy: Queue, queue: {"+byKind+"}")
	s.Submit(PipelineRun("going"), PipelineRun("next"))
	s.want("going")
	s.pass(time.Second)
	s.IsSlow = func(*scheduler.Evaluation) bool { return true }
	s.Submit(PipelineRun("new"))
	s.Finish("going")
	s.want()
	s.IsSlow = func(asked *scheduler.Evaluation) bool { return asked.Run.Name == "newer" }
	s.pass(time.Second)
	s.Submit(PipelineRun("newer"))
	s.want("next")
}
