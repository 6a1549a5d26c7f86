package scheduler_test

import (
	"testing"
	"time"

	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/scheduler/schedulertest"
)

func TestUnpausedWaitLeavesOutThePauseAndTakesInTheQuota(t *testing.T) {
	const control = "c: strategy: Queue, queue: {waitForQuota: true}"
	c := schedulertest.New(control + ", mode: Paused")
	c.Quotas = []*quota.Quota{{Namespace: Namespace, Room: quota.Room{"persistentvolumeclaims": {Quota: "full", Hard: run.One}}}}
	waitAfter := func(d time.Duration) time.Duration {
		c.Settle()
		c.Now = c.Now.Add(d)
		c.Settle()
		return c.Now.Sub(c.Last.Waits[0].UnpausedSince()).Round(time.Minute)
	}
	c.Submit(PipelineRun("it").Template("w"))
	waitAfter(48 * time.Hour)
	c.SetControls(control)
	c.Submit(PipelineRun("takes-the-slot"))
	if got := waitAfter(time.Hour); got != time.Hour {
		t.Errorf("after a pause, and an hour without quota, it is %s", got)
	}
	c.Quotas = nil
	if got := waitAfter(time.Hour); got != 2*time.Hour {
		t.Errorf("after another hour without a slot, it is %s", got)
	}
}
