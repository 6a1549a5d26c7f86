package concurrency

import (
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func TestLineThatHangsDelaysNoReleaseAndNoNeighbour(t *testing.T) {
	c := newCluster(t)
	c.configure(nil, "cluster: strategy: Queue")
	c.submit(PipelineRun("a"), PipelineRun("b"), PipelineRun("hangs"), PipelineRun("x").In("other"), PipelineRun("y").In("other"))
	c.settle()
	hanging, written, answer := make(chan struct{}), make(chan struct{}), make(chan struct{})
	c.beforeWrite = func(r *run.Run) error {
		switch r.Name {
		case "hangs":
			close(hanging)
			<-answer
		case "y":
			close(written)
		}
		return nil
	}
	a := newAnnouncer(c.Env, c.Find, c, &c.reconciler.reports)
	a.announce(t.Context())
	<-hanging
	<-written
	a.announce(t.Context()) // A second write to either run would close its channel again.

	c.finish("a")
	c.settle()
	if b := c.Find("", run.Owner{UID: "b"}); b.Held() || b.Annotations[v1alpha1.AnnotationWaiting] != "" {
		t.Errorf("the next run is %+v", b)
	}
	close(answer)
	a.lanes.busy.Wait()
}

func TestLineCausesNoPass(t *testing.T) {
	c := newCluster(t)
	c.configure(nil, "lock: strategy: Queue")
	c.submit(PipelineRun("a"), PipelineRun("b"))
	c.settle()
	c.Requests.Take()
	a := newAnnouncer(c.Env, c.Find, c, &c.reconciler.reports)
	a.announce(t.Context())
	a.lanes.busy.Wait()
	c.Requests.Want(t, "note b")
	if c.work() {
		t.Error("the scheduler was asked to look at the namespace")
	}
}

func TestPipelineRunIsToldOfItsHeldTaskOnce(t *testing.T) {
	c := newCluster(t)
	c.configure(nil, "heavy: strategy: Queue, runKind: TaskRun, mode: Paused")
	root := PipelineRun("root")
	child := PipelineRun("child").ChildOf(root)
	c.submit(root, child, TaskRun("task").ChildOf(child))
	c.settle()
	c.settleAfter(reportEvery)
	c.Events.Want(t, "Held task", "TaskHeld child", "TaskHeld root")
}
