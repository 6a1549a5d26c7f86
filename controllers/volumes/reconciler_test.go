package volumes

import (
	"context"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/controllers/controllerstest"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

type fakeCluster struct {
	*controllerstest.Fixture

	reconciler *reconciler
	runs       []*run.Run
	claims     []*volumes.Claim
	otherPods  []*workload.Pod
	// onCatchUp and onDelete change the cluster in the middle of a pass.
	onCatchUp, onDelete func()
}

func newCluster(t *testing.T, flags ...string) *fakeCluster {
	t.Helper()
	c := &fakeCluster{
		Fixture: controllerstest.New(t, append(flags, "--pvc-cleanup=OnCompletion")...), onCatchUp: func() {}, onDelete: func() {},
	}
	c.reconciler = newReconciler(c.Env, c, c)
	return c
}

// addFinished adds a run that has just succeeded, and its claim. That has the run's name for a UID.
func (c *fakeCluster) addFinished(name string) *volumes.Claim {
	owner := PipelineRun(name).Template("data").StartedAt(0).EndedAt(100, run.Succeeded)
	claim := &volumes.Claim{
		Namespace: Namespace, Name: tekton.ClaimName("", "data", owner.UID), UID: owner.UID, Created: At(1), Owners: []types.UID{owner.UID},
	}
	c.runs, c.claims = append(c.runs, owner.Run), append(c.claims, claim)
	return claim
}

func (c *fakeCluster) reconcile() time.Duration { return c.MustReconcile(c.reconciler, "", Namespace) }

func (*fakeCluster) CachedNamespace(name string) *cluster.Namespace {
	return &cluster.Namespace{Name: name}
}
func (*fakeCluster) Tekton() tekton.Settings                   { return tekton.ReadSettings(nil, nil) }
func (*fakeCluster) WaitForVolumeCaches(context.Context) error { return nil }

func (c *fakeCluster) VolumesIn(string) volumes.Namespace {
	return volumes.Namespace{Runs: c.runs, Claims: c.claims}
}

func (c *fakeCluster) UnfinishedIn(string) []*run.Run {
	return slices.DeleteFunc(slices.Clone(c.runs), (*run.Run).Finished)
}

func (c *fakeCluster) CatchUpWithRuns(context.Context) error {
	c.Requests.Add("catch up")
	c.onCatchUp()
	return nil
}

func (c *fakeCluster) GetRun(_ context.Context, _ string, owner run.Owner) (*run.Run, error) {
	c.Requests.Add("get " + owner.Name)
	return c.runs[slices.IndexFunc(c.runs, func(r *run.Run) bool { return r.UID == owner.UID })], nil
}

func (c *fakeCluster) GetNamespace(_ context.Context, name string) (*cluster.Namespace, error) {
	c.Requests.Add("get namespace")
	return c.CachedNamespace(name), nil
}

func (c *fakeCluster) ListOtherPods(context.Context, string) ([]*workload.Pod, error) {
	c.Requests.Add("list other pods")
	return c.otherPods, nil
}

func (c *fakeCluster) note(request string) error {
	c.Requests.Add(request)
	return nil
}

func (c *fakeCluster) AddClaimOwner(_ context.Context, claim *volumes.Claim, _ *run.Run) error {
	return c.note("adopt claim of " + string(claim.UID))
}

func (c *fakeCluster) DeleteClaim(_ context.Context, claim *volumes.Claim) error {
	defer c.onDelete()
	return c.note("delete claim of " + string(claim.UID))
}

func (c *fakeCluster) UnprotectClaim(_ context.Context, claim *volumes.Claim) error {
	return c.note("unprotect claim of " + string(claim.UID))
}

func (c *fakeCluster) DeleteAssistant(_ context.Context, a *workload.Assistant) error {
	return c.note("delete " + a.Name)
}

func (c *fakeCluster) DeletePod(_ context.Context, pod *workload.Pod) error {
	return c.note("delete " + pod.Name)
}

// afterReads is the requests of a pass that makes the given writes.
func afterReads(writes ...string) []string {
	return append([]string{"catch up", "get namespace", "list other pods"}, writes...)
}

func TestClaimCostsNoRequestUntilItsRetentionIsOver(t *testing.T) {
	c := newCluster(t, "--pvc-retention=1h")
	c.addFinished("a")
	if wait := c.reconcile(); wait != time.Hour {
		t.Errorf("it looks again in %s; want at the end of the retention", wait)
	}
	c.Requests.Want(t)

	c.Clock.Step(time.Hour)
	c.reconcile()
	c.Requests.Want(t, afterReads("delete claim of a")...)
	c.Events.Want(t, "ClaimDeleted a")
}

func TestClaimsThatComeDueTogetherShareAPass(t *testing.T) {
	c := newCluster(t)
	c.addFinished("a")
	c.reconcile()
	c.Requests.Take()

	// The cache still shows the first claim, which must not be deleted twice.
	c.addFinished("b")
	c.addFinished("c")
	wait := c.reconcile()
	c.Requests.Want(t)
	c.Clock.Step(wait)
	c.reconcile()
	c.Requests.Want(t, afterReads("delete claim of b", "delete claim of c")...)
}

func TestClaimThatAWaitingRunBindsCostsNoRequest(t *testing.T) {
	c := newCluster(t)
	c.runs = append(c.runs, PipelineRun("waits").HeldAt(99).Claim("data", c.addFinished("a").Name).Run)
	if wait := c.reconcile(); wait != 0 {
		t.Errorf("it looks again in %s; want it to wait for an event", wait)
	}
	c.Requests.Want(t)
}

func TestClaimIsKeptForARunThatTheCacheShowsOnlyOnceItHasCaughtUp(t *testing.T) {
	c := newCluster(t)
	claim := c.addFinished("a")
	c.onCatchUp = func() { c.runs = append(c.runs, PipelineRun("follow-up").Claim("data", claim.Name).Run) }
	c.reconcile()
	c.Requests.Want(t, afterReads()...)
}

func TestClaimIsKeptForARunThatArrivesBetweenTwoDeletes(t *testing.T) {
	c := newCluster(t)
	c.addFinished("a")
	second := c.addFinished("b")
	c.onDelete = func() { c.runs = append(c.runs, PipelineRun("follow-up").Claim("data", second.Name).Run) }
	c.reconcile()
	c.Requests.Want(t, afterReads("delete claim of a")...)
}

func TestSlowPassReadsAgainBeforeItGoesOn(t *testing.T) {
	c := newCluster(t)
	c.addFinished("a")
	c.addFinished("b")
	c.onDelete = func() { c.Clock.Step(2 * time.Second) }
	c.Clock.Step(c.reconcile())
	c.Requests.Want(t, afterReads("delete claim of a")...)
	c.reconcile()
	c.Requests.Want(t, afterReads("delete claim of b")...)
}

func TestClaimOutlastsAPodThatIsNoTasks(t *testing.T) {
	c := newCluster(t)
	c.otherPods = []*workload.Pod{{Name: "debug", Claims: []string{c.addFinished("a").Name}}}
	c.Clock.Step(c.reconcile())
	c.Requests.Want(t, afterReads()...)

	c.otherPods = nil
	c.Clock.Step(c.reconcile())
	c.Requests.Want(t)
	c.reconcile()
	c.Requests.Want(t, afterReads("delete claim of a")...)
}

func TestAuditReportsOnceAndDeletesNothing(t *testing.T) {
	c := newCluster(t, "--volumes=Audit")
	c.addFinished("a")
	c.Clock.Step(c.reconcile())
	c.reconcile()
	c.Requests.Want(t, afterReads()...)
	c.Events.Want(t, "WouldDeleteClaim a")
}

func TestOwnerlessClaimIsAdoptedOnce(t *testing.T) {
	c := newCluster(t)
	c.runs = Runs(PipelineRun("a").Template("data").StartedAt(99))
	c.claims = []*volumes.Claim{{Name: tekton.RunAssistantClaimName("", "data", "a", "a"), UID: "a", Created: At(100)}}
	c.reconcile()
	c.reconcile()
	c.Requests.Want(t, "get a", "adopt claim of a")
}
