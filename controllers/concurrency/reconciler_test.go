package concurrency

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/controllers/leader"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

const (
	lock   = "lock: strategy: Queue"
	paused = lock + ", mode: Paused"
)

var strict = []string{v1alpha1.LabelStrict + "=true"}

// wantWrites is Requests.Want without the live reads.
func (c *fakeCluster) wantWrites(want ...string) {
	c.T.Helper()
	got := slices.DeleteFunc(c.Requests.Take(), func(request string) bool { return request == "read "+Namespace })
	if !slices.Equal(got, want) {
		c.T.Errorf("the writes are %q; want %q", got, want)
	}
}

func TestHandoverCostsOneWrite(t *testing.T) {
	c := newCluster(t)
	c.configure(nil, lock)
	c.submit(PipelineRun("a"), PipelineRun("b"))
	c.settle()
	c.Requests.Want(t, "start a")
	c.Events.Take()

	c.finish("a")
	c.settle()
	c.Requests.Want(t, "start b")
	c.Events.Want(t, "Released b")
}

func TestQueueTimeoutWakesTheReconciler(t *testing.T) {
	c := newCluster(t)
	c.configure(nil, lock+", queue: {timeout: 1m}")
	c.submit(PipelineRun("a"), PipelineRun("b"))
	c.settle()
	c.Requests.Take()
	wait := c.MustReconcile(c.reconciler, "", Namespace)
	if wait != time.Minute {
		t.Errorf("it looks again in %s; want at the timeout", wait)
	}
	c.settleAfter(wait)
	c.Requests.Want(t, "cancel b")
}

func TestRunThatArrivesBeforeTheChangeThatHoldsItStaysHeld(t *testing.T) {
	const forTeams = "cluster: strategy: Queue, namespaceSelector: {matchLabels: {team: a}}"
	for name, tc := range map[string]struct {
		labelsBefore, labelsAfter []string
		before, after             string
	}{
		"a control is created":                   {before: "unrelated: selector: {matchLabels: {app: z}}", after: lock},
		"a control goes from Audit to Enforce":   {before: lock + ", mode: Audit", after: lock},
		"a selector widens":                      {before: lock + ", selector: {matchLabels: {app: z}}", after: lock},
		"a control groups by another key":        {before: lock + ", groupBy: [app]", after: lock},
		"a namespace gets its label":             {labelsAfter: []string{"team=a"}, before: forTeams, after: forTeams},
		"a strict namespace's limit is lowered":  {labelsBefore: strict, labelsAfter: strict, before: lock + ", limit: 2", after: lock},
		"a strict namespace's control is paused": {labelsBefore: strict, labelsAfter: strict, before: lock + ", limit: 2", after: paused},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.configure(tc.labelsBefore, tc.before)
			c.store(PipelineRun("running").Label("app=x").StartedAt(1).Run)
			c.configureUnseen(tc.labelsAfter, tc.after)
			c.submit(PipelineRun("new").Label("app=y"))
			c.settle()
			c.settleAfter(time.Minute)
			c.wantWrites()

			c.deliver()
			c.settleAfter(time.Minute)
			c.wantWrites()
			c.configure(tc.labelsAfter)
			c.settleAfter(time.Minute)
			c.wantWrites("start new")
		})
	}
}

func TestRunIsNotCancelledForACapacityThatHasJustBeenRaised(t *testing.T) {
	c := newCluster(t)
	c.configure(nil, lock+", capacity: {cpu: 64}")
	c.configureUnseen(nil, lock+", capacity: {cpu: 128}")
	c.submit(PipelineRun("large").Annotate(v1alpha1.AnnotationRequestPrefix + "cpu=100"))
	c.settle()
	c.deliver()
	c.settleAfter(time.Minute)
	c.wantWrites("start large")
}

func TestRunThatWaitsForALiveReadKeepsItsTurnForAWhile(t *testing.T) {
	for name, tc := range map[string]struct {
		readErr error
		want    string
	}{
		"the read is answered":   {want: "start older"},
		"the read keeps failing": {readErr: errors.New("timeout"), want: "start younger"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.readErr = tc.readErr
			c.configure(nil, lock+", groupBy: [app]")
			c.submit(PipelineRun("older"))
			c.configure(nil, lock)
			c.submit(PipelineRun("younger"))
			c.settle()
			c.settleAfter(10 * time.Second)
			c.wantWrites(tc.want)
		})
	}
}

func TestFailedReleaseIsNotSentAgainOnceItsControlIsPaused(t *testing.T) {
	for name, failure := range map[string]error{
		"it got no answer":  errors.New("timeout"),
		"a webhook is down": apierrors.NewInternalError(errors.New("failed calling webhook")),
		"it was refused":    apierrors.NewForbidden(schema.GroupResource{}, "a", errors.New("by policy")),
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.configure(nil, lock)
			c.beforeWrite = func(*run.Run) error { return failure }
			c.submit(PipelineRun("a"))
			c.settle()

			c.beforeWrite = func(*run.Run) error { return nil }
			c.configure(nil, paused)
			for range 60 {
				c.settleAfter(time.Second)
			}
			c.wantWrites()
			c.configure(nil, lock)
			c.settleAfter(time.Minute)
			c.wantWrites("start a")
		})
	}
}

func TestFailedReleaseKeepsItsTurnOnlyThroughAShortOutageOfAWebhook(t *testing.T) {
	down := apierrors.NewInternalError(errors.New("failed calling webhook"))
	changedDefaults := apierrors.NewBadRequest("invalid value: Once the PipelineRun has started, only status updates are allowed: spec")
	policy := apierrors.NewForbidden(schema.GroupResource{}, "older", errors.New("by policy"))
	for name, tc := range map[string]struct {
		failure error
		seconds int
		want    string
	}{
		"a webhook is down":                       {down, 10, "start older"},
		"a webhook stays down":                    {down, 120, "start younger"},
		"usher's webhook does not undo a default": {changedDefaults, 10, "start older"},
		"it never does":                           {changedDefaults, 120, "start younger"},
		"a policy refuses the run":                {policy, 10, "start younger"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.configure(nil, lock)
			c.beforeWrite = func(r *run.Run) error {
				if r.Name == "older" {
					return tc.failure
				}
				return nil
			}
			c.submit(PipelineRun("older"), PipelineRun("younger"))
			for range tc.seconds {
				c.settleAfter(time.Second)
			}
			c.beforeWrite = func(*run.Run) error { return nil }
			c.settleAfter(time.Minute)
			c.wantWrites(tc.want)
		})
	}
}

// hangOn keeps the write to one run waiting. It returns a channel that is closed once that write has begun.
func (c *fakeCluster) hangOn(name string) (begun chan struct{}, resume func()) {
	begun, resumed := make(chan struct{}), make(chan struct{})
	c.beforeWrite = func(r *run.Run) error {
		if r.Name == name {
			close(begun)
			<-resumed
		}
		return nil
	}
	return begun, func() { close(resumed) }
}

func TestReleaseThatWaitsBehindASlowWriteIsDroppedOnceItsControlIsPaused(t *testing.T) {
	c := newCluster(t)
	c.configure(nil, lock+", limit: 2")
	begun, resume := c.hangOn("slow")
	c.submit(PipelineRun("slow"), PipelineRun("behind"))
	c.work()
	<-begun
	c.configure(nil, paused)
	resume()
	c.settle()
	c.wantWrites("start slow")
}

func TestWriteThatHangsDelaysNoOtherNamespace(t *testing.T) {
	for name, control := range map[string]string{
		"each has its own group": "cluster: strategy: Queue",
		"they share a group":     "cluster: strategy: Queue, scope: Cluster, limit: 2",
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.configure(nil, control)
			begun, resume := c.hangOn("slow")
			c.submit(PipelineRun("slow"))
			c.work()
			c.work() // The first pass may only have handed the work on to the partition's key.
			<-begun

			written := make(chan struct{})
			c.beforeWrite = func(*run.Run) error {
				close(written)
				return nil
			}
			c.submit(PipelineRun("neighbour").In("other"))
			c.work()
			<-written
			resume()
			c.settle()
		})
	}
}

func TestEventAsksForAPassOverItsOwnPartitionAtMost(t *testing.T) {
	for name, tc := range map[string]struct {
		control string
		want    []string
	}{
		"no control covers the namespace":  {control: lock},
		"a cluster control selects others": {control: "cluster: strategy: Queue, namespaceSelector: {matchLabels: {team: a}}"},
		"each namespace has its own group": {control: "cluster: strategy: Queue", want: []string{"other"}},
		"the namespaces share a group":     {control: "cluster: strategy: Queue, scope: Cluster", want: []string{Namespace}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.configure(nil, tc.control)
			c.settle()
			var got []string
			c.reconciler.add = func(key string) { got = append(got, key) }
			c.submit(PipelineRun("a").In("other"))
			c.reconciler.onPod(nil, &run.Pod{Namespace: "other"})
			c.reconciler.onDefinition(nil, &definition.Definition{Namespace: "other"})
			if got = slices.Compact(got); !slices.Equal(got, tc.want) {
				t.Errorf("it asked for %q; want %q", got, tc.want)
			}
		})
	}
}

func TestNothingIsDecidedUntilTheWatchesHaveCaughtUp(t *testing.T) {
	c := newCluster(t)
	c.configure(nil, lock)
	c.submit(PipelineRun("a"))
	c.syncErr = errors.New("a watch is down")
	_, err := c.reconciler.Reconcile(t.Context(), controllers.Key("", Namespace))
	c.reconciler.lanes.busy.Wait()
	if !errors.Is(err, c.syncErr) {
		t.Errorf("got %v; want the error, so that it is tried again", err)
	}
	c.Requests.Want(t)
}

func TestRunsWhosePipelineIsMissingShareOneReadAndAnEditCostsNone(t *testing.T) {
	c := newCluster(t)
	c.configure(nil, paused)
	for _, name := range []string{"a", "b", "c"} {
		c.submit(PipelineRun(name).With(func(r *run.Run) { r.Ref = &run.Ref{Name: "deleted"} }))
	}
	c.settle()
	c.Requests.Want(t, "read "+Namespace)
	c.reconciler.onDefinition(nil, &definition.Definition{Namespace: Namespace, Name: "another"})
	c.settleAfter(time.Minute)
	c.Requests.Want(t)
}

func TestDisabledRuleCancelsNothingAndShowsInTheStatus(t *testing.T) {
	c := newCluster(t, `--scope={"pipelineRuns": {"disabled": true}}`)
	c.configure(nil, "newest: strategy: Cancel")
	c.store(PipelineRun("old").StartedAt(1).Run)
	c.store(PipelineRun("new").StartedAt(2).Run)
	c.store(PipelineRun("held-before").HeldAt(3).Run)
	c.settle()
	c.wantWrites("start held-before")
	c.report()
	if ready := c.statuses["newest"].Conditions[0]; ready.Status != "False" || ready.Reason != "WebhookRuleDisabled" {
		t.Errorf("the control is %+v", ready)
	}
}

func TestRunBehindAnOlderRunsFetchIsToldSo(t *testing.T) {
	c := newCluster(t)
	c.configure(nil, lock+", groupBy: [tekton.dev/pipeline]")
	remote := func(r *run.Run) { r.Ref = &run.Ref{Resolver: "git"} }
	older, younger := PipelineRun("older").With(remote), PipelineRun("younger").With(remote)
	c.submit(older, younger)
	c.settle()
	c.Events.Take()

	c.answer("younger", run.Succeeded, "metadata: {name: build}")
	c.settleAfter(time.Second)
	if got := c.Events.Take(); !slices.Contains(got, "Held younger") || slices.Contains(got, "Released younger") {
		t.Errorf("the Events are %q", got)
	}
	c.settleAfter(30 * time.Second)
	if got := c.Events.Take(); !slices.Contains(got, "Released younger") {
		t.Errorf("after 30 s the Events are %q", got)
	}
}

func TestStatusIsWrittenOnlyWhenItChanges(t *testing.T) {
	c := newCluster(t)
	c.configure(nil, "cluster: strategy: Queue")
	c.submit(PipelineRun("a"), PipelineRun("b"), PipelineRun("c").In("other"))
	c.settle()
	c.Requests.Take()
	c.report()
	c.Clock.Step(time.Minute)
	c.report()
	c.Requests.Want(t, "status cluster")
	if status := c.statuses["cluster"]; status.Running != 2 || status.Waiting != 1 {
		t.Errorf("the status is %+v; want the sum of both namespaces", status)
	}

	// Until each namespace has been counted under the new generation, the numbers would be too low.
	c.configure(nil, "cluster: strategy: Queue, limit: 1")
	c.MustReconcile(c.reconciler, "", Namespace)
	c.report()
	c.Requests.Want(t)
}

func TestFetchedPipelineDecidesWithOneRequestAndOneWrite(t *testing.T) {
	c := newCluster(t)
	c.configure(nil, lock+", selector: {matchLabels: {job: deploy}}")
	c.submit(PipelineRun("a").With(func(r *run.Run) { r.Ref = &run.Ref{Resolver: "git"} }))
	c.settleAfter(time.Minute)
	c.wantWrites("fetch a")
	c.answer("a", run.Succeeded, "metadata: {name: build}")
	c.settle()
	c.wantWrites("start a")
}

func TestRunWithALargePipelineKeepsItsTurnThroughAPause(t *testing.T) {
	const ordered = lock + ", groupByParams: [env], queue: {reserveAfter: 0s}"
	c := newCluster(t)
	// There are more of them than the loader keeps, so the oldest has to be read again.
	var runs []Builder
	for i := range 12 {
		name := fmt.Sprint("run-", i)
		padding := strings.Repeat(`,{"name":"p","default":"`+strings.Repeat("x", 1000)+`"}`, 40)
		large, err := definition.Read([]byte(`{"metadata":{"name":"` + name + `"},` +
			`"spec":{"params":[{"name":"env","default":"prod"}` + padding + `]}}`))
		if err != nil || !large.ForCache().IsStub() {
			t.Fatalf("the Pipeline is not large (%v)", err)
		}
		c.pipelines[name] = large
		runs = append(runs, PipelineRun(name).With(func(r *run.Run) { r.Ref = &run.Ref{Name: name} }))
	}
	c.configure(nil, ordered+", mode: Paused")
	c.submit(append(runs, PipelineRun("younger").Param("env", "prod"))...)
	c.settle()
	c.settleAfter(time.Minute)
	c.Requests.Take()

	c.configure(nil, ordered)
	c.settle()
	c.settleAfter(time.Second)
	starts := slices.DeleteFunc(c.Requests.Take(), func(request string) bool { return !strings.HasPrefix(request, "start ") })
	if !slices.Equal(starts, []string{"start run-0"}) {
		t.Errorf("got %q", starts)
	}
}

// hangReleasesOf has each write to some runs take its whole timeout, and get no answer.
func (c *fakeCluster) hangReleasesOf(prefix string) {
	c.beforeWrite = func(r *run.Run) error {
		if !strings.HasPrefix(r.Name, prefix) {
			return nil
		}
		<-c.Clock.After(leader.WriteTimeout)
		return context.DeadlineExceeded
	}
}

// workFor is settleAfter for a cluster that may never come to rest.
func (c *fakeCluster) workFor(d time.Duration) {
	for end := c.Clock.Now().Add(d); c.Clock.Now().Before(end); c.Clock.Step(100 * time.Millisecond) {
		c.reconciler.enqueueAll()
		c.work()
		synctest.Wait()
	}
}

func TestReleasesThatHangCrowdOutNoOtherWrite(t *testing.T) {
	for name, tc := range map[string]struct {
		limit  string
		within time.Duration
	}{
		"there is room for all":   {"limit: 10", 30 * time.Second},
		"they have all the slots": {"limit: 3", 5 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t)
			c.configure(nil, lock+", "+tc.limit)
			c.hangReleasesOf("hangs")
			c.submit(PipelineRun("hangs-1"), PipelineRun("hangs-2"), PipelineRun("hangs-3"), PipelineRun("cancelled"), PipelineRun("healthy"))
			c.store(Builder{Run: c.runs["cancelled"].Clone()}.Annotate(v1alpha1.AnnotationCancelRequestedBy + "=user").Run)
			c.workFor(tc.within)
			if got := c.Requests.Take(); !slices.Contains(got, "start healthy") || !slices.Contains(got, "cancel cancelled") {
				t.Errorf("%s: the writes are %q", name, got)
			}
			for c.Clock.HasWaiters() {
				c.Clock.Step(leader.WriteTimeout)
				synctest.Wait()
			}
		})
	}
}

func TestRuleReadsTheParametersThatTheCacheHasLeftOut(t *testing.T) {
	c := newCluster(t)
	c.configure(nil, lock+`, capacity: {letters: 4000}, requests: "{'letters': size(params.p0)}"`)
	var runs []Builder
	for _, name := range []string{"a", "b"} {
		b := PipelineRun(name)
		for i := range 50 {
			b.Param(fmt.Sprint("p", i), strings.Repeat("x", 4000))
		}
		runs = append(runs, b)
	}
	c.submit(runs...)
	c.settle()
	c.wantWrites("start a")
}
