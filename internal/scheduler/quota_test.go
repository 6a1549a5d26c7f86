package scheduler_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/workload"
)

// overlapping plays an hour under a quota of two claims, some of which are no run's. Each minute a run that needs one claim arrives,
// and the oldest run ends, whose claim goes a little later. It returns the runs in the order in which they started.
func overlapping(s *clustertest.Cluster, taken int) (started []string) {
	var running []string
	settle := func() {
		for _, write := range s.Settle() {
			r := write.After
			task := TaskRun(r.Name + "-task").ChildOf(Builder{Run: r})
			started, running, taken = append(started, r.Name), append(running, r.Name), taken+len(r.Workspaces)
			s.SetClaimQuota(Namespace, 2, 2-taken)
			s.Store(task.Run)
			s.Pods.Put(&workload.Pod{Namespace: Namespace, Name: r.Name, Owner: task.AsOwner(), Node: "node"})
		}
	}
	s.SetClaimQuota(Namespace, 2, 2-taken)
	s.Submit(PipelineRun("first").Template("a"), PipelineRun("both").Template("a").Template("b"))
	for minute := range 60 {
		s.Submit(PipelineRun(fmt.Sprint("small", minute)).Template("a"))
		settle()
		s.Pass(55 * time.Second)
		if len(running) > 0 {
			ended := running[0]
			s.Pods.Remove(Namespace, ended)
			s.Finish(ended + "-task")
			s.Finish(ended)
			running = running[1:]
			settle()
			s.Pass(5 * time.Second)
			taken -= len(s.Run(ended).Workspaces)
			s.SetClaimQuota(Namespace, 2, 2-taken)
		}
	}
	return started
}

func TestRunThatIsPassedForQuotaReservesIt(t *testing.T) {
	for reserveAfter, most := range map[string]int{"5m": 8, "0s": 2} {
		s := clustertest.New(t, "q: strategy: Queue, limit: 9, queue: {waitForQuota: true, reserveAfter: "+reserveAfter+"}")
		if passed := slices.Index(overlapping(s, 0), "both"); passed < 0 || passed > most {
			t.Errorf("with reserveAfter %s, the run that needs both claims is number %d; want at most %d", reserveAfter, passed, most)
		}
	}
}

func TestRunReservesNoQuotaThatNoRunWillGiveBack(t *testing.T) {
	s := clustertest.New(t, "q: strategy: Queue, limit: 9, queue: {waitForQuota: true}")
	if started := overlapping(s, 1); len(started) != 60 {
		t.Errorf("%d runs have started in an hour; want one a minute", len(started))
	}
}
