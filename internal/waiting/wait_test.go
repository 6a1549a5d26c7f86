package waiting_test

import (
	"testing"
	"time"

	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func TestUnpausedWaitLeavesOutThePauseAndTakesInTheQuota(t *testing.T) {
	const control = "c: strategy: Queue, queue: {waitForQuota: true}"
	c := clustertest.New(t, control+", mode: Paused")
	c.SetClaimQuota(Namespace, 1, 0)
	waitAfter := func(d time.Duration) time.Duration {
		c.Settle()
		c.Pass(d)
		c.Settle()
		return c.Now().Sub(c.Waits()[0].UnpausedSince()).Round(time.Minute)
	}
	c.Submit(PipelineRun("it").Template("w"))
	waitAfter(48 * time.Hour)
	c.SetControls(control)
	c.Submit(PipelineRun("takes-the-slot"))
	if got := waitAfter(time.Hour); got != time.Hour {
		t.Errorf("after a pause, and an hour without quota, it is %s", got)
	}
	c.Quotas.Clear()
	if got := waitAfter(time.Hour); got != 2*time.Hour {
		t.Errorf("after another hour without a slot, it is %s", got)
	}
}
