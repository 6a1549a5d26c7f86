package affinity

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/controllers/controllerstest"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/workload"
)

// fakeCluster has one task, whose pod waits for an assistant that does not exist.
type fakeCluster struct {
	*controllerstest.Fixture

	reconciler   *reconciler
	task         *run.Run
	pod          *workload.Pod
	cached, live []*workload.Assistant
	changeErr    error

	// situation and the rest are for an assistant that exists.
	situation affinity.Situation
	volume    affinity.Volume
	others    []*workload.Pod
	pinErr    error
	// onCatchUp changes the cluster in a way that the caches had not shown yet.
	onCatchUp func()
}

func newCluster(t *testing.T, flags ...string) *fakeCluster {
	t.Helper()
	task := TaskRun("task").ChildOf(PipelineRun("parent")).Annotate(v1alpha1.AnnotationAssistant + "=missing").Run
	c := &fakeCluster{
		Fixture: controllerstest.New(t, flags...), task: task,
		pod: &workload.Pod{Namespace: Namespace, Name: "pod", Owner: task.AsOwner(), Assistant: "missing"},
	}
	c.reconciler = newReconciler(c.Env, c, c)
	return c
}

func (c *fakeCluster) reconcile() { c.MustReconcile(c.reconciler, Namespace, "pod") }

func (c *fakeCluster) Pod(_, _ string) *workload.Pod { return c.pod }

func (c *fakeCluster) Assistant(_, _ string) *workload.Assistant {
	if len(c.cached) == 0 {
		return nil
	}
	return c.cached[0]
}

func (*fakeCluster) Namespace(_ context.Context, name string) (*cluster.Namespace, error) {
	return &cluster.Namespace{Name: name, Labels: Pairs("team=a")}, nil
}

func (c *fakeCluster) GetRun(context.Context, string, run.Owner) (*run.Run, error) {
	c.Requests.Add("get task")
	return c.task, nil
}

func (c *fakeCluster) ListAssistants(context.Context, string) ([]*workload.Assistant, error) {
	c.Requests.Add("list assistants")
	return c.live, nil
}

func (c *fakeCluster) ChangeRun(_ context.Context, r *run.Run, _ run.Change, _ time.Time) (*run.Run, error) {
	c.Requests.Add("change " + r.Name)
	return r, c.changeErr
}

func (c *fakeCluster) DeletePod(_ context.Context, pod *workload.Pod) error {
	c.Requests.Add("delete " + pod.Name)
	return nil
}

func TestReconcile(t *testing.T) {
	exists := []*workload.Assistant{{Name: "missing"}}
	for name, tc := range map[string]struct {
		flag             string
		cached, live     []*workload.Assistant
		requests, events []string
	}{
		"the task is corrected before its pod is deleted": {
			requests: []string{"get task", "list assistants", "change task", "delete pod"}, events: []string{"AffinityRepaired task"},
		},
		"an assistant in the cache costs no request": {cached: exists},
		"an assistant that the cache has yet to show is found by the live read": {
			live: exists, requests: []string{"get task", "list assistants"},
		},
		"Audit only reports": {
			flag: "--affinity=Audit", requests: []string{"get task", "list assistants"}, events: []string{"WouldRepairAffinity task"},
		},
		"a namespace outside the rules is left alone": {
			flag: `--scope={"taskRuns": {"namespaceSelector": {"matchLabels": {"team": "b"}}}}`, requests: []string{"get task"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, tc.flag)
			c.cached, c.live = tc.cached, tc.live
			c.reconcile()
			c.Requests.Want(t, tc.requests...)
			c.Events.Want(t, tc.events...)
		})
	}
}

func TestPodStaysIfItsTaskCannotBeCorrected(t *testing.T) {
	c := newCluster(t)
	c.changeErr = errors.New("refused")
	_, err := c.reconciler.Reconcile(t.Context(), controllers.Key(Namespace, "pod"))
	if !errors.Is(err, c.changeErr) {
		t.Errorf("got %v; want the write's error, so that it is tried again", err)
	}
	c.Requests.Want(t, "get task", "list assistants", "change task")
}

func TestRebuildsStopForAnHourAfterTheFifth(t *testing.T) {
	c := newCluster(t)
	for range 5 {
		c.reconcile()
		c.Events.Want(t, "AffinityRepaired task")
	}
	c.Clock.Step(59 * time.Minute)
	c.reconcile()
	c.Events.Want(t, "TaskBlocked parent", "AffinityNotRepaired task")
	c.Clock.Step(2 * time.Minute)
	c.reconcile()
	c.Events.Want(t, "AffinityRepaired task")
}
