package intake_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func slowFor(s *clustertest.Cluster, name string) {
	s.IsSlow = func(r *run.Run) bool { return r.Name == name }
}

func TestSlowRuleOfATenantDelaysNoOtherNamespace(t *testing.T) {
	s := clustertest.New(t, shared+"limit: 5", "own: strategy: Queue, queue: {"+byKind+"}")
	slowFor(s, "slow")
	s.Submit(PipelineRun("slow"), PipelineRun("behind"), PipelineRun("neighbour").In("other"))
	s.Want("neighbour")
	s.IsSlow = nil
	s.Pass(time.Second)
	s.Want("slow")
}

func TestRunThatIsSlowToRankUnderAClusterRuleDelaysOthersByASecondAtMost(t *testing.T) {
	s := clustertest.New(t, shared+"limit: 5, queue: {"+byKind+"}")
	s.Want()
	s.Pass(time.Minute)
	slowFor(s, "slow")
	s.Submit(PipelineRun("slow"), PipelineRun("neighbour").In("other"))
	s.Want()
	s.Pass(time.Second)
	s.Want("neighbour")
}

func TestNewLeaderRanksAllRunsBeforeItStartsOne(t *testing.T) {
	s := clustertest.New(t, shared+"queue: {"+byKind+"}")
	s.Submit(PipelineRun("going"), PipelineRun("older"))
	s.Want("going")
	s.Submit(PipelineRun("release").In("other").Label("kind=release"))
	s.Pass(time.Minute)
	s.FailOver()
	s.Finish("going")
	slowFor(s, "release")
	s.Want()
	s.Pass(10 * time.Second)
	s.Want()
	s.IsSlow = nil
	s.Pass(10 * time.Second)
	s.Want("release")
}

func TestNothingStartsBesideARunWhoseUseIsNotKnownYet(t *testing.T) {
	s := clustertest.New(t, `q: strategy: Queue, capacity: {cpu: 4}, requests: "{'cpu': 3}"`)
	s.Submit(PipelineRun("waits"))
	s.Store(PipelineRun("unseen").StartedAt(1).Run)
	slowFor(s, "unseen")
	s.Want()
	s.IsSlow = nil
	s.Pass(time.Second)
	s.Want()
	s.Finish("unseen")
	s.Want("waits")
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
		s, actions := clustertest.New(t, tc.control), 0
		s.Want()
		s.Pass(time.Minute)
		for i := range 100 {
			s.Submit(PipelineRun(fmt.Sprint("run-", i)).In(tc.namespaces[i%len(tc.namespaces)]))
			writes, _ := s.Step()
			actions += len(writes)
			s.Pass(200 * time.Millisecond)
		}
		if actions < 95 {
			t.Errorf("%s: there are %d for 100 runs", name, actions)
		}
	}
}

func TestEditBeforeTheFirstAnswerDoesNotRaiseAPriority(t *testing.T) {
	s := clustertest.New(t, "q: strategy: Queue, queue: {"+byKind+"}")
	s.Submit(PipelineRun("going"), PipelineRun("older"))
	s.Want("going")
	slowFor(s, "edited")
	s.Submit(PipelineRun("edited"))
	s.Want()
	s.Store(s.Copy("edited").Label("kind=release").Run)
	s.IsSlow = nil
	s.Pass(time.Second)
	s.Want()
	s.Finish("going")
	s.Want("older")
}
