package concurrency_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/workload"
)

// endBeforeItsPod finishes a started run and its task, whose pod has yet to start.
func endBeforeItsPod(c *clustertest.Cluster, name string, task Builder) {
	c.Store(task.ChildOf(c.Copy(name)).EndedAt(0, run.Failed).Run)
	c.Pods.Put(&workload.Pod{Namespace: Namespace, Name: "pod", UID: "pod", Owner: task.AsOwner(), Labels: c.Run(name).Labels, Pending: true})
	c.Finish(name)
}

func deletions(c *clustertest.Cluster) int {
	return len(slices.DeleteFunc(c.Requests.Take(), func(request string) bool { return !strings.HasPrefix(request, "delete ") }))
}

func TestAbandonedPodIsDeletedBeforeItsSlotIsHandedOn(t *testing.T) {
	c := clustertest.New(t, lock)
	c.Submit(PipelineRun("failed"), PipelineRun("next"))
	c.Want("failed")
	c.Requests.Take()
	c.Pods.Lags = true
	endBeforeItsPod(c, "failed", TaskRun("task"))
	c.Pods.Deliver(1)
	c.Want()
	c.Pass(time.Second)
	c.Want()
	c.Pods.Deliver(1)
	c.Want("next")
	c.Requests.Want(t, "delete pod", "start next")
	if told := c.Told(events.PodRemoved); len(told) != 1 {
		t.Errorf("the Events are %q", told)
	}
}

func TestAbandonedPodOfARunWithoutASlotIsLeftForItsUser(t *testing.T) {
	c := clustertest.New(t, lock+", selector: {matchLabels: {job: deploy}}")
	c.Submit(PipelineRun("build"))
	endBeforeItsPod(c, "build", TaskRun("task"))
	c.Want()
	c.Pass(time.Hour)
	c.Want()
	c.Requests.Want(t)
}

func TestAbandonedPodThatCannotBeDeletedGivesItsSlotAway(t *testing.T) {
	for name, tc := range map[string]struct {
		failure error
		after   time.Duration
	}{
		"at once if a policy refuses":  {apierrors.NewForbidden(schema.GroupResource{}, "pod", errors.New("by policy")), 0},
		"after two minutes of retries": {clustertest.ErrTimeout, 2 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			c := clustertest.New(t, lock)
			c.Submit(PipelineRun("failed"), PipelineRun("next"))
			c.Want("failed")
			c.DeleteErr = tc.failure
			endBeforeItsPod(c, "failed", TaskRun("task"))
			began := c.Now()
			for len(c.Settle()) == 0 && !c.Next().IsZero() {
				c.Clock.SetTime(c.Next())
			}
			if took, tries := c.Now().Sub(began), deletions(c); c.Run("next").Held() || took != tc.after || tries > 25 {
				t.Errorf("after %s and %d tries, the next run is held: %t", took, tries, c.Run("next").Held())
			}
		})
	}
}

func TestPodThatACancelOverlookedIsDeletedOnlyIfUsherCancelled(t *testing.T) {
	for annotation, want := range map[string]int{v1alpha1.AnnotationCancelledBy: 1, "note": 0} {
		c := clustertest.New(t, "newest: strategy: Cancel")
		root := PipelineRun("root").StartedAt(0).Spec(run.Cancelled).Annotate(annotation + "=newest")
		task := TaskRun("task").ChildOf(root).Spec(run.TaskRunCancelled)
		c.Store(root.EndedAt(0, run.Failed).Run)
		c.Store(task.EndedAt(0, run.Failed).Run)
		c.Pods.Put(&workload.Pod{Namespace: Namespace, Name: "pod", UID: "pod", Owner: task.AsOwner(), Grace: time.Minute})
		c.Want()
		if got := deletions(c); got != want {
			t.Errorf("with the annotation %s there are %d deletions", annotation, got)
		}
	}
}
