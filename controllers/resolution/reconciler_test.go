package resolution

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/controllers/controllerstest"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/tekton"
)

// fakeCluster has one request, whose first attempt has just failed.
type fakeCluster struct {
	*controllerstest.Fixture

	reconciler *reconciler
	owner      Builder
	requests   []*resolution.Request
	writeErr   error
}

func newCluster(t *testing.T, flags ...string) *fakeCluster {
	t.Helper()
	c := &fakeCluster{Fixture: controllerstest.New(t, flags...), owner: PipelineRun("build")}
	c.reconciler = newReconciler(c.Env, c, c)
	c.addFailure(Namespace, false)
	return c
}

func (c *fakeCluster) addFailure(namespace string, isSlow bool) {
	now := c.Clock.Now()
	record := resolution.Record{Attempt: 1, First: now, Since: now, Last: now, Class: resolution.Transient, Slow: isSlow}
	c.requests = append(c.requests, &resolution.Request{
		Namespace: namespace, Name: "request", UID: types.UID(namespace), Created: now, Owner: c.owner.AsOwner(),
		Labels:            Pairs(v1alpha1.LabelResolverType + "=git"),
		StatusAnnotations: map[string]string{v1alpha1.StatusAnnotationRetry: record.String()},
	})
}

func (c *fakeCluster) reconcile() time.Duration { return c.MustReconcile(c.reconciler, Namespace, "") }

func (c *fakeCluster) Request(_, _ string) *resolution.Request { return c.requests[0] }
func (c *fakeCluster) Find(string, run.Owner) *run.Run         { return c.owner.Run }
func (*fakeCluster) Tekton() tekton.Settings                   { return tekton.Settings{} }

func (c *fakeCluster) RequestsIn(namespace string) []*resolution.Request {
	return slices.DeleteFunc(slices.Clone(c.requests), func(r *resolution.Request) bool { return namespace != "" && r.Namespace != namespace })
}

func (c *fakeCluster) RequestsThatNeedALook(namespace string) []*resolution.Request {
	return slices.DeleteFunc(c.RequestsIn(namespace), func(r *resolution.Request) bool { return !r.NeedsALook() })
}

func (*fakeCluster) Namespace(_ context.Context, name string) (*cluster.Namespace, error) {
	return &cluster.Namespace{Name: name}, nil
}

func (c *fakeCluster) ChangeRequest(_ context.Context, step resolution.Step, _ time.Time) error {
	c.Requests.Add(string(step.Verb))
	return c.writeErr
}

func (c *fakeCluster) timeOut() {
	c.requests[0].Condition = run.Condition{Type: "Succeeded", Status: "False", Reason: resolution.ReasonTimedOut}
}

func TestResolverIsWokenOnceTheBackoffIsOver(t *testing.T) {
	c := newCluster(t, "--retry-initial-backoff=4s")
	c.reconcile()
	wait := c.reconcile()
	if wait < 4*time.Second || wait > 5*time.Second {
		t.Errorf("it waits %s; want the backoff, and up to a quarter more", wait)
	}
	c.Requests.Want(t)
	c.Events.Want(t, "ResolutionWaiting build")

	c.Clock.Step(wait)
	c.reconcile()
	c.reconcile() // The cache has not shown the write yet.
	c.Requests.Want(t, "Attempt")
	c.Events.Want(t, "ResolutionRetried build")
}

func TestReconcileOnceARetryIsDue(t *testing.T) {
	for name, tc := range map[string]struct {
		prepare          func(*fakeCluster)
		requests, events []string
	}{
		"a finished run's request is ended": {
			prepare: func(c *fakeCluster) { c.owner.EndedAt(100, run.Failed) }, requests: []string{"Fail"},
		},
		"a request that has failed for good is left alone": {prepare: (*fakeCluster).timeOut},
		"a conflict is no error, and no retry to tell of": {
			prepare:  func(c *fakeCluster) { c.writeErr = apierrors.NewConflict(schema.GroupResource{}, "request", nil) },
			requests: []string{"Attempt"},
		},
		"an absorbed duplicate is deleted": {
			prepare: func(c *fakeCluster) {
				c.requests[0].Labels[v1alpha1.LabelResolverType] = v1alpha1.ResolverTypeDuplicate
			},
			requests: []string{"Delete"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			tc.prepare(c)
			c.Clock.Step(time.Minute)
			c.reconcile()
			c.Requests.Want(t, tc.requests...)
			c.Events.Want(t, tc.events...)
		})
	}
}

func TestNamespaceThatCannotBeWrittenToLosesItsTurn(t *testing.T) {
	c := newCluster(t)
	c.requests = nil
	c.addFailure("locked", true)
	c.Clock.Step(time.Second)
	c.addFailure(Namespace, true)
	c.Clock.Step(time.Minute)
	c.reconcile()
	c.Requests.Want(t)

	c.writeErr = errors.New("a policy says no")
	if _, err := c.reconciler.Reconcile(t.Context(), controllers.Key("locked", "")); !errors.Is(err, c.writeErr) {
		t.Errorf("got %v; want the write's error, so that it is tried again", err)
	}
	c.Requests.Take()
	c.writeErr = nil
	c.reconcile()
	c.Requests.Want(t, "Attempt")
}

func TestAuditReportsAFailureThatItWouldHaveRetried(t *testing.T) {
	c := newCluster(t, "--resolution=Audit")
	c.timeOut()
	c.MustReconcile(&auditor{c.Env, c}, Namespace, "request")
	c.Events.Want(t, "WouldRetryResolution build")
}
