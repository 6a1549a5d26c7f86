package concurrency_test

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
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/controllers/leader"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/workload"
)

const (
	lock   = "lock: strategy: Queue"
	paused = lock + ", mode: Paused"
)

var strict = []string{v1alpha1.LabelStrict + "=true"}

// settle lets time pass, and then has the controller do what is due. Tekton does nothing.
func settle(c *clustertest.Cluster, after time.Duration) {
	c.Pass(after)
	for c.RunJobs(); c.Work(); {
		c.RunJobs()
	}
	c.TakeWrites()
}

// wantWrites is Requests.Want without the live reads.
func wantWrites(c *clustertest.Cluster, want ...string) {
	c.T.Helper()
	got := slices.DeleteFunc(c.Requests.Take(), func(request string) bool { return request == "read "+Namespace })
	if !slices.Equal(got, want) {
		c.T.Errorf("the writes are %q; want %q", got, want)
	}
}

func TestHandoverCostsOneWrite(t *testing.T) {
	c := clustertest.New(t, lock)
	c.Submit(PipelineRun("a"), PipelineRun("b"))
	settle(c, 0)
	c.Requests.Want(t, "start a")
	c.Events.Take()

	c.Finish("a")
	settle(c, 0)
	c.Requests.Want(t, "start b")
	c.Events.Want(t, "Released b")
}

func TestQueueTimeoutWakesTheReconciler(t *testing.T) {
	c := clustertest.New(t, lock+", queue: {timeout: 1m}")
	c.Submit(PipelineRun("a"), PipelineRun("b"))
	settle(c, 0)
	c.Requests.Take()
	wait := c.Next().Sub(c.Now())
	if wait != time.Minute {
		t.Errorf("it looks again in %s; want at the timeout", wait)
	}
	settle(c, wait)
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
			c := clustertest.New(t, tc.before)
			c.LabelNamespace(Namespace, tc.labelsBefore...)
			c.Store(PipelineRun("running").Label("app=x").StartedAt(1).Run)
			c.Controls.Lags, c.Namespaces.Lags = true, true
			c.LabelNamespace(Namespace, tc.labelsAfter...)
			c.SetControls(tc.after)
			c.Submit(PipelineRun("new").Label("app=y"))
			settle(c, 0)
			settle(c, time.Minute)
			wantWrites(c)

			c.Controls.Lags = false
			c.Controls.Deliver(clustertest.All)
			c.Namespaces.Deliver(clustertest.All)
			settle(c, time.Minute)
			wantWrites(c)
			c.SetControls()
			settle(c, time.Minute)
			wantWrites(c, "start new")
		})
	}
}

func TestRunIsNotCancelledForACapacityThatHasJustBeenRaised(t *testing.T) {
	c := clustertest.New(t, lock+", capacity: {cpu: 64}")
	c.Controls.Lags = true
	c.SetControls(lock + ", capacity: {cpu: 128}")
	c.Submit(PipelineRun("large").Annotate(v1alpha1.AnnotationRequestPrefix + "cpu=100"))
	settle(c, 0)
	c.Controls.Deliver(clustertest.All)
	settle(c, time.Minute)
	wantWrites(c, "start large")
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
			c := clustertest.New(t)
			c.ReadErr = tc.readErr
			c.SetControls(lock + ", groupBy: [app]")
			c.Submit(PipelineRun("older"))
			c.SetControls(lock)
			c.Submit(PipelineRun("younger"))
			settle(c, 0)
			settle(c, 10*time.Second)
			wantWrites(c, tc.want)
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
			c := clustertest.New(t, lock)
			c.BeforeWrite = func(*run.Run) error { return failure }
			c.Submit(PipelineRun("a"))
			settle(c, 0)

			c.BeforeWrite = func(*run.Run) error { return nil }
			c.SetControls(paused)
			for range 60 {
				settle(c, time.Second)
			}
			wantWrites(c)
			c.SetControls(lock)
			settle(c, time.Minute)
			wantWrites(c, "start a")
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
			c := clustertest.New(t, lock)
			c.BeforeWrite = func(r *run.Run) error {
				if r.Name == "older" {
					return tc.failure
				}
				return nil
			}
			c.Submit(PipelineRun("older"), PipelineRun("younger"))
			for range tc.seconds {
				settle(c, time.Second)
			}
			c.BeforeWrite = func(*run.Run) error { return nil }
			settle(c, time.Minute)
			wantWrites(c, tc.want)
		})
	}
}

// hangOn keeps the write to one run waiting. It returns a channel that is closed once that write has begun.
func hangOn(c *clustertest.Cluster, name string) (begun chan struct{}, resume func()) {
	begun, resumed := make(chan struct{}), make(chan struct{})
	c.BeforeWrite = func(r *run.Run) error {
		if r.Name == name {
			close(begun)
			<-resumed
		}
		return nil
	}
	return begun, func() { close(resumed) }
}

func TestReleaseThatWaitsBehindASlowWriteIsDroppedOnceItsControlIsPaused(t *testing.T) {
	c := clustertest.New(t, lock+", limit: 2").InBackground()
	begun, resume := hangOn(c, "slow")
	c.Submit(PipelineRun("slow"), PipelineRun("behind"))
	c.Work()
	<-begun
	c.SetControls(paused)
	resume()
	settle(c, 0)
	wantWrites(c, "start slow")
}

func TestWriteThatHangsDelaysNoOtherNamespace(t *testing.T) {
	for name, control := range map[string]string{
		"each has its own group": "cluster: strategy: Queue",
		"they share a group":     "cluster: strategy: Queue, scope: Cluster, limit: 2",
	} {
		t.Run(name, func(t *testing.T) {
			c := clustertest.New(t, control).InBackground()
			c.LabelNamespace("other")
			begun, resume := hangOn(c, "slow")
			c.Submit(PipelineRun("slow"))
			c.Work()
			c.Work() // The first pass may only have handed the work on to the partition's key.
			<-begun

			written := make(chan struct{})
			c.BeforeWrite = func(*run.Run) error {
				close(written)
				return nil
			}
			c.Submit(PipelineRun("neighbour").In("other"))
			c.Work()
			<-written
			resume()
			settle(c, 0)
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
			c := clustertest.New(t, tc.control)
			c.LabelNamespace("other")
			settle(c, 0)
			c.Submit(PipelineRun("a").In("other"))
			c.Pods.Put(&workload.Pod{Namespace: "other"})
			c.Pipelines.Put(&definition.Definition{Namespace: "other"})
			if got := c.TakeDue(); !slices.Equal(got, tc.want) {
				t.Errorf("it asked for %q; want %q", got, tc.want)
			}
		})
	}
}

func TestNothingIsDecidedUntilTheWatchesHaveCaughtUp(t *testing.T) {
	c := clustertest.New(t, lock)
	c.Submit(PipelineRun("a"))
	c.SyncErr = errors.New("a watch is down")
	_, err := c.Controller.Reconcile(t.Context(), controllers.Key("", Namespace))
	c.RunJobs()
	if !errors.Is(err, c.SyncErr) {
		t.Errorf("got %v; want the error, so that it is tried again", err)
	}
	c.Requests.Want(t)
}

func TestRunsWhosePipelineIsMissingShareOneReadAndAnEditCostsNone(t *testing.T) {
	c := clustertest.New(t, paused)
	for _, name := range []string{"a", "b", "c"} {
		c.Submit(PipelineRun(name).With(func(r *run.Run) { r.Ref = &run.Ref{Name: "deleted"} }))
	}
	settle(c, 0)
	c.Requests.Want(t, "read "+Namespace)
	c.Pipelines.Put(&definition.Definition{Namespace: Namespace, Name: "another"})
	settle(c, time.Minute)
	c.Requests.Want(t)
}

func TestDisabledRuleCancelsNothingAndShowsInTheStatus(t *testing.T) {
	c := clustertest.New(t, "newest: strategy: Cancel")
	c.Env.Config.Scope.PipelineRuns.Disabled = true
	c.FailOver()
	c.Store(PipelineRun("old").StartedAt(1).Run)
	c.Store(PipelineRun("new").StartedAt(2).Run)
	c.Store(PipelineRun("held-before").HeldAt(3).Run)
	settle(c, 0)
	wantWrites(c, "start held-before")
	if ready := c.Status("newest").Conditions[0]; ready.Status != "False" || ready.Reason != "WebhookRuleDisabled" {
		t.Errorf("the control is %+v", ready)
	}
}

func TestRunBehindAnOlderRunsFetchIsToldSo(t *testing.T) {
	c := clustertest.New(t, lock+", groupBy: [tekton.dev/pipeline]")
	remote := func(r *run.Run) { r.Ref = &run.Ref{Resolver: "git"} }
	older, younger := PipelineRun("older").With(remote), PipelineRun("younger").With(remote)
	c.Submit(older, younger)
	settle(c, 0)
	c.Events.Take()

	c.Fetch("younger", &definition.Definition{Name: "build"})
	settle(c, time.Second)
	if got := c.Events.Take(); !slices.Contains(got, "Held younger") || slices.Contains(got, "Released younger") {
		t.Errorf("the Events are %q", got)
	}
	settle(c, 30*time.Second)
	if got := c.Events.Take(); !slices.Contains(got, "Released younger") {
		t.Errorf("after 30 s the Events are %q", got)
	}
}

func TestStatusIsWrittenOnlyWhenItChanges(t *testing.T) {
	c := clustertest.New(t, "cluster: strategy: Queue")
	c.Submit(PipelineRun("a"), PipelineRun("b"), PipelineRun("c").In("other"))
	settle(c, 0)
	c.Requests.Take()
	c.Controller.Report(t.Context())
	c.Clock.Step(time.Minute)
	c.Controller.Report(t.Context())
	c.Requests.Want(t, "status cluster")
	if status := c.Status("cluster"); status.Running != 2 || status.Waiting != 1 {
		t.Errorf("the status is %+v; want the sum of both namespaces", status)
	}

	// Until each namespace has been counted under the new generation, the numbers would be too low.
	c.SetControls("cluster: strategy: Queue, limit: 1")
	c.MustReconcile(c.Controller, "", Namespace)
	c.Controller.Report(t.Context())
	c.Requests.Want(t)
}

func TestFetchedPipelineDecidesWithOneRequestAndOneWrite(t *testing.T) {
	c := clustertest.New(t, lock+", selector: {matchLabels: {job: deploy}}")
	c.Submit(PipelineRun("a").With(func(r *run.Run) { r.Ref = &run.Ref{Resolver: "git"} }))
	settle(c, time.Minute)
	wantWrites(c, "fetch a")
	c.Fetch("a", &definition.Definition{Name: "build"})
	settle(c, 0)
	wantWrites(c, "start a")
}

func TestRunWithALargePipelineKeepsItsTurnThroughAPause(t *testing.T) {
	const ordered = lock + ", groupByParams: [env], queue: {reserveAfter: 0s}"
	c := clustertest.New(t)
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
		c.Pipelines.Put(large)
		runs = append(runs, PipelineRun(name).With(func(r *run.Run) { r.Ref = &run.Ref{Name: name} }))
	}
	c.SetControls(ordered + ", mode: Paused")
	c.Submit(append(runs, PipelineRun("younger").Param("env", "prod"))...)
	settle(c, 0)
	settle(c, time.Minute)
	c.Requests.Take()

	c.SetControls(ordered)
	settle(c, 0)
	settle(c, time.Second)
	starts := slices.DeleteFunc(c.Requests.Take(), func(request string) bool { return !strings.HasPrefix(request, "start ") })
	if !slices.Equal(starts, []string{"start run-0"}) {
		t.Errorf("got %q", starts)
	}
}

// hangReleasesOf has each write to some runs take its whole timeout, and get no answer.
func hangReleasesOf(c *clustertest.Cluster, prefix string) {
	c.BeforeWrite = func(r *run.Run) error {
		if !strings.HasPrefix(r.Name, prefix) {
			return nil
		}
		<-c.Clock.After(leader.WriteTimeout)
		return context.DeadlineExceeded
	}
}

// workFor is settle for a cluster that may never come to rest.
func workFor(c *clustertest.Cluster, d time.Duration) {
	for end := c.Clock.Now().Add(d); c.Clock.Now().Before(end); c.Clock.Step(100 * time.Millisecond) {
		c.Work()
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
			c := clustertest.New(t, lock+", "+tc.limit).InBackground()
			hangReleasesOf(c, "hangs")
			c.Submit(PipelineRun("hangs-1"), PipelineRun("hangs-2"), PipelineRun("hangs-3"), PipelineRun("cancelled"), PipelineRun("healthy"))
			c.Store(c.Copy("cancelled").Annotate(v1alpha1.AnnotationCancelRequestedBy + "=user").Run)
			workFor(c, tc.within)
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
	c := clustertest.New(t, lock+`, capacity: {letters: 4000}, requests: "{'letters': size(params.p0)}"`)
	var runs []Builder
	for _, name := range []string{"a", "b"} {
		b := PipelineRun(name)
		for i := range 50 {
			b.Param(fmt.Sprint("p", i), strings.Repeat("x", 4000))
		}
		runs = append(runs, b)
	}
	c.Submit(runs...)
	settle(c, 0)
	wantWrites(c, "start a")
}
