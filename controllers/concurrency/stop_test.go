package concurrency_test

import (
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func TestHeldTasksOfARunThatUsherHasStoppedAreCancelled(t *testing.T) {
	for name, tc := range map[string]struct {
		annotation string
		want       []string
	}{
		"usher has stopped it":    {v1alpha1.AnnotationCancelledBy, []string{"finally", "-held"}},
		"its user has stopped it": {"note", []string{"held"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := clustertest.New(t, "one: strategy: Queue, runKind: TaskRun")
			root := PipelineRun("root").StartedAt(0)
			c.Store(root.Run)
			c.Submit(TaskRun("going").ChildOf(root), TaskRun("held").ChildOf(root))
			c.Want("going")
			c.Store(c.Copy("root").Spec(run.StoppedRunFinally).Annotate(tc.annotation + "=newest").Run)
			c.Finish("going")
			c.Submit(TaskRun("finally").ChildOf(root).Label(v1alpha1.LabelMemberOf + "=finally"))
			c.Want(tc.want...)
		})
	}
}

// A child pipeline is one task of its parent's, and a graceful stop lets a task that has begun finish.
func TestChildPipelineOfAStoppedRunGoesOn(t *testing.T) {
	c := clustertest.New(t, "one: strategy: Queue, runKind: TaskRun")
	root := PipelineRun("root").StartedAt(0).Spec(run.StoppedRunFinally).Annotate(v1alpha1.AnnotationCancelledBy + "=newest")
	child := PipelineRun("child").StartedAt(0).ChildOf(root)
	c.Store(root.Run)
	c.Store(child.Run)
	c.Submit(TaskRun("task").ChildOf(child))
	c.Want("task")
}

func TestHeldTaskThatACancelHasOverlookedIsNotStarted(t *testing.T) {
	c := clustertest.New(t, "one: strategy: Queue, runKind: TaskRun")
	root := PipelineRun("root").Spec(run.Cancelled).Annotate(v1alpha1.AnnotationCancelledBy+"=newest").EndedAt(0, run.Failed)
	c.Store(root.Run)
	c.Submit(TaskRun("task").ChildOf(root))
	c.Want("-task")
}

func TestHeldTaskWhoseReleaseHasFailedIsCancelledWithItsRun(t *testing.T) {
	c := clustertest.New(t, "one: strategy: Queue, runKind: TaskRun")
	root := PipelineRun("root").StartedAt(0)
	c.Store(root.Run)
	c.BeforeWrite = func(*run.Run) error { return clustertest.ErrTimeout }
	c.Submit(TaskRun("held").ChildOf(root))
	c.Want()
	c.BeforeWrite = nil
	c.Store(c.Copy("root").Spec(run.StoppedRunFinally).Annotate(v1alpha1.AnnotationCancelledBy + "=newest").Run)
	c.Pass(time.Minute)
	c.Want("-held")
}
