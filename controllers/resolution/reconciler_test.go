package resolution

import (
	"context"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/controllerstest"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

// fakeCluster has one request, whose first attempt has just failed.
type fakeCluster struct {
	*controllerstest.Fixture

	owner    Builder
	request  *resolution.Request
	writeErr error
}

func newCluster(t *testing.T, flags ...string) *fakeCluster {
	t.Helper()
	c := &fakeCluster{Fixture: controllerstest.New(t, flags...), owner: PipelineRun("build")}
	now := c.Clock.Now()
	record := resolution.Record{Attempt: 1, First: now, Since: now, Last: now, Class: resolution.Transient}
	c.request = &resolution.Request{
		Namespace: Namespace, Name: "request", Owner: c.owner.AsOwner(), Labels: Pairs(v1alpha1.LabelResolverType + "=git"),
		StatusAnnotations: map[string]string{v1alpha1.StatusAnnotationRetry: record.String()},
	}
	return c
}

func (c *fakeCluster) reconcile() time.Duration {
	return c.MustReconcile(&reconciler{Env: c.Env, caches: c, client: c}, Namespace, "request")
}

func (c *fakeCluster) Request(_, _ string) *resolution.Request { return c.request }
func (c *fakeCluster) Find(string, run.Owner) *run.Run         { return c.owner.Run }

func (*fakeCluster) Namespace(_ context.Context, name string) (*cluster.Namespace, error) {
	return &cluster.Namespace{Name: name}, nil
}

func (c *fakeCluster) SetAttempt(_ context.Context, _ *resolution.Request, attempt int) error {
	c.Requests.Add(fmt.Sprint("attempt ", attempt))
	return c.writeErr
}

func (c *fakeCluster) DeleteRequest(context.Context, *resolution.Request) error {
	c.Requests.Add("delete")
	return nil
}

func TestResolverIsWokenOnceTheBackoffIsOver(t *testing.T) {
	c := newCluster(t, "--retry-initial-backoff=4s")
	wait := c.reconcile()
	if wait < 4*time.Second || wait > 5*time.Second {
		t.Errorf("it waits %s; want the backoff, and up to a quarter more", wait)
	}
	c.Requests.Want(t)

	c.Clock.Step(wait)
	c.reconcile()
	c.Requests.Want(t, "attempt 2")
	c.Events.Want(t, "ResolutionRetried build")
}

func TestReconcileOnceARetryIsDue(t *testing.T) {
	fail := func(c *fakeCluster) {
		c.request.Condition = run.Condition{Type: "Succeeded", Status: "False", Reason: resolution.ReasonTimedOut}
	}
	for name, tc := range map[string]struct {
		flag             string
		prepare          func(*fakeCluster)
		requests, events []string
	}{
		"a finished run's request is left alone":           {prepare: func(c *fakeCluster) { c.owner.EndedAt(100, run.Failed) }},
		"a request that has failed for good is left alone": {prepare: fail},
		"a conflict is no error, and no retry to tell of": {
			prepare:  func(c *fakeCluster) { c.writeErr = apierrors.NewConflict(schema.GroupResource{}, "request", nil) },
			requests: []string{"attempt 2"},
		},
		"an absorbed duplicate is deleted": {
			prepare:  func(c *fakeCluster) { c.request.Labels[v1alpha1.LabelResolverType] = v1alpha1.ResolverTypeDuplicate },
			requests: []string{"delete"},
		},
		"Audit reports a failure that it would have retried": {
			flag: "--resolution=Audit", prepare: fail, events: []string{"WouldRetryResolution build"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, tc.flag)
			tc.prepare(c)
			c.Clock.Step(time.Minute)
			c.reconcile()
			c.Requests.Want(t, tc.requests...)
			c.Events.Want(t, tc.events...)
		})
	}
}
