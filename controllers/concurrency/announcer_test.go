package concurrency_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func TestLineThatHangsDelaysNoReleaseAndNoNeighbour(t *testing.T) {
	c := clustertest.New(t, "cluster: strategy: Queue").InBackground()
	c.Submit(PipelineRun("a"), PipelineRun("b"), PipelineRun("hangs"), PipelineRun("x").In("other"), PipelineRun("y").In("other"))
	settle(c, 0)
	hanging, written, answer := make(chan struct{}), make(chan struct{}), make(chan struct{})
	c.BeforeWrite = func(r *run.Run) error {
		switch r.Name {
		case "hangs":
			close(hanging)
			<-answer
		case "y":
			close(written)
		}
		return nil
	}
	c.Controller.Announce(t.Context())
	<-hanging
	<-written
	c.Controller.Announce(t.Context()) // A second write to either run would close its channel again.

	c.Finish("a")
	for c.Work(); c.Run("b").Held(); {
		runtime.Gosched()
	}
	if b := c.Run("b"); b.Held() || b.Annotations[v1alpha1.AnnotationWaiting] != "" {
		t.Errorf("the next run is %+v", b)
	}
	close(answer)
	c.RunJobs()
}

func TestLineCausesNoPass(t *testing.T) {
	c := clustertest.New(t, "lock: strategy: Queue")
	c.Submit(PipelineRun("a"), PipelineRun("b"))
	settle(c, 0)
	c.Requests.Take()
	c.Controller.Announce(t.Context())
	c.RunJobs()
	c.Requests.Want(t, "note b")
	if c.Work() {
		t.Error("the scheduler was asked to look at the namespace")
	}
}

func TestPipelineRunIsToldOfItsHeldTaskOnce(t *testing.T) {
	c := clustertest.New(t, "heavy: strategy: Queue, runKind: TaskRun, mode: Paused")
	root := PipelineRun("root")
	child := PipelineRun("child").ChildOf(root)
	c.Submit(root, child, TaskRun("task").ChildOf(child))
	settle(c, 0)
	settle(c, time.Minute)
	c.Events.Want(t, "Held task", "TaskHeld child", "TaskHeld root")
}

func TestNewLeaderTellsOnlyTheRunsThatDoNotShowWhyTheyWait(t *testing.T) {
	c := clustertest.New(t, "lock: strategy: Queue")
	c.Submit(PipelineRun("a"), PipelineRun("told"))
	settle(c, 0)
	c.Announce()
	c.Events.Take()
	c.FailOver()
	c.Submit(PipelineRun("new"))
	settle(c, 0)
	c.Events.Want(t, "Held new")
}
