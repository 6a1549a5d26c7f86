package affinity

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

// newCordoned has a task that has just begun to wait, since its assistant's node "a" is cordoned. Node "b" is free.
func newCordoned(t *testing.T, flags ...string) *fakeCluster {
	t.Helper()
	c := newCluster(t, flags...)
	claims, room := []string{"data"}, corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}
	c.pod.Assistant, c.pod.Claims, c.pod.Refusal, c.pod.Created = "own", claims, "no node", c.Clock.Now()
	c.cached = []*workload.Assistant{{Namespace: Namespace, Name: "own", Claims: claims, Revision: "new"}}
	own := &workload.Pod{
		Namespace: Namespace, Name: "own-0", UID: "own", Node: "a", Claims: claims,
		Labels: Pairs(tekton.LabelComponent+"="+tekton.ComponentAssistant, tekton.LabelInstance+"=own"),
	}
	cordon := []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}
	c.situation = affinity.Situation{
		Nodes: []*affinity.Node{{Name: "a", Taints: cordon, Allocatable: room}, {Name: "b", Allocatable: room}},
		Pods:  []*workload.Pod{c.pod, own}, Assistants: c.cached, Claims: []*volumes.Claim{{Name: "data", Bound: true}},
	}
	return c
}

func (c *fakeCluster) Find(string, run.Owner) *run.Run       { return c.task }
func (c *fakeCluster) SituationIn(string) affinity.Situation { return c.situation }
func (*fakeCluster) TaskPodsOn(string) []*workload.Pod       { return nil }

func (c *fakeCluster) CatchUpWithPods(context.Context) error {
	if c.onCatchUp != nil {
		c.onCatchUp()
	}
	return nil
}

func (c *fakeCluster) GetVolume(context.Context, string) (*affinity.Volume, error) {
	return &c.volume, nil
}

func (*fakeCluster) AssistantPod(_, _ string) *workload.Pod { return nil }

func (*fakeCluster) GetMountFailure(context.Context, *workload.Pod) (string, error) { return "", nil }

func (c *fakeCluster) ListOtherPodsOn(context.Context, string) ([]*workload.Pod, error) {
	return c.others, nil
}

func (c *fakeCluster) PinAssistant(_ context.Context, a *workload.Assistant, pinning affinity.Pinning) error {
	c.Requests.Add("pin " + a.Name)
	if c.pinErr == nil {
		a.Placement, a.Annotations = pinning.Placement, map[string]string{v1alpha1.AnnotationMoves: pinning.Record}
	}
	return c.pinErr
}

// wait reconciles whenever the reconciler asks for it, until the time is up.
func (c *fakeCluster) wait(length time.Duration) {
	for end := c.Clock.Now().Add(length); ; {
		next := c.MustReconcile(c.reconciler, Namespace, "pod")
		if next == 0 || c.Clock.Now().Add(next).After(end) {
			c.Clock.SetTime(end)
			return
		}
		c.Clock.Step(next)
	}
}

func TestMoveSurvivesAFailoverBetweenItsSteps(t *testing.T) {
	c := newCordoned(t)
	c.reconcile()
	c.Requests.Want(t, "pin own")
	c.reconciler = newReconciler(c.Env, c, c)
	c.reconcile()
	c.Requests.Want(t, "delete own-0")
	c.Events.Want(t, "AssistantMoved parent")
}

func TestLastLookStopsAMove(t *testing.T) {
	user := &workload.Pod{Namespace: Namespace, Name: "user", UID: "user", Node: "a", Claims: []string{"data"}}
	for name, arrive := range map[string]func(*fakeCluster){
		"a task that the cache had not shown": func(c *fakeCluster) {
			c.onCatchUp = func() { c.situation.Pods = append(c.situation.Pods, user) }
		},
		"a pod that came after the node was read": func(c *fakeCluster) { c.others = []*workload.Pod{user} },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCordoned(t)
			c.reconcile()
			arrive(c)
			c.reconcile()
			c.Requests.Want(t, "pin own")
		})
	}
}

func TestTaskThatIsNotHelpedIsReportedOnceAfterAMinute(t *testing.T) {
	for name, tc := range map[string]struct {
		flag    string
		isLocal bool
	}{
		"its volume cannot move": {isLocal: true},
		"moves are off":          {flag: "--move-assistants=false"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCordoned(t, tc.flag)
			c.volume.OnSomeHost = tc.isLocal
			c.wait(59 * time.Second)
			c.Events.Want(t)
			c.wait(time.Second)
			c.Events.Want(t, "TaskBlocked parent")
			c.wait(3 * time.Hour)
			c.Events.Want(t)
			c.Requests.Want(t)
		})
	}
}

func TestAuditMovesNothing(t *testing.T) {
	c := newCordoned(t, "--affinity=Audit")
	c.reconcile()
	c.Events.Want(t, "WouldMoveAssistant parent")
	c.situation.Nodes = c.situation.Nodes[:1]
	c.wait(steady)
	c.Events.Want(t, "WouldUntieTask parent")
	c.Requests.Want(t)
}

func TestRefusedMoveIsReported(t *testing.T) {
	c := newCordoned(t)
	c.pinErr = errors.New("a policy says no")
	for _, want := range [][]string{nil, {"TaskBlocked parent"}} {
		_, err := c.reconciler.Reconcile(t.Context(), controllers.Key(Namespace, "pod"))
		if !errors.Is(err, c.pinErr) {
			t.Errorf("got %v; want the write's error, so that it is tried again", err)
		}
		c.Events.Want(t, want...)
		c.Clock.Step(time.Minute)
	}
}

func TestTaskIsUntiedOnlyWhenNoNodeHasSuitedItForAWhile(t *testing.T) {
	c := newCordoned(t)
	c.situation.Nodes = c.situation.Nodes[:1]
	c.wait(steady - time.Second)
	c.pod.Refusal = ""
	c.reconcile()
	c.pod.Refusal = "no node"
	c.wait(steady - time.Second)
	c.Requests.Want(t)
	c.wait(time.Second)
	c.Requests.Want(t, "change task", "delete pod")
	c.Events.Want(t, "TaskUntied parent")
}

func TestNamespaceOutsideTheRulesGetsNoMove(t *testing.T) {
	c := newCordoned(t, `--scope={"taskRuns": {"namespaceSelector": {"matchLabels": {"team": "b"}}}}`)
	c.wait(time.Hour)
	c.Requests.Want(t)
	c.Events.Want(t)
}
