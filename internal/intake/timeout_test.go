package intake_test

import (
	"testing"
	"time"

	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func TestWhatFitsIsStartedBeforeAnythingExpires(t *testing.T) {
	s := clustertest.New(t, "q: strategy: Queue, limit: 2, queue: {timeout: 1m}")
	s.Submit(Numbered(Namespace, 3)...)
	s.Pass(time.Hour)
	s.FailOver()
	s.Want("ci0", "ci1", "-ci2")
}

func TestRunThatFitsDoesNotExpireWhileANewLeaderFindsOutAboutOthers(t *testing.T) {
	const queue = "q: strategy: Queue, limit: 2, queue: {timeout: 1m, reserveAfter: 0s, "
	t.Run("their rules", func(t *testing.T) {
		s := clustertest.New(t, queue+byKind+"}")
		s.Submit(PipelineRun("slow"), PipelineRun("fits"))
		s.Pass(time.Hour)
		s.FailOver()
		slowFor(s, "slow")
		s.Want()
		s.IsSlow = func(*run.Run) bool { return false }
		s.Pass(time.Second)
		s.Want("slow", "fits")
	})
	t.Run("their Pipelines", func(t *testing.T) {
		s := clustertest.New(t, queue+"}")
		s.Submit(remote("slow"), PipelineRun("fits"))
		s.Pass(time.Hour)
		s.FailOver()
		s.Want()
		fetch(s, "slow")
		s.Want("slow", "fits")
	})
}
