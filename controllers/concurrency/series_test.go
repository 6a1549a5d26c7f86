package concurrency_test

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/controllers/controllerstest"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func TestSeriesSayWhichControlIsFullAndWhoWaits(t *testing.T) {
	c := clustertest.New(t, "cluster: strategy: Queue, scope: Cluster, limit: 10, capacity: {cpu: 4}, queue: {order: Priority, fairShare: {}}",
		"trial: strategy: Queue, mode: Audit")
	cpus := func(name, amount string) Builder {
		return PipelineRun(name).Annotate(v1alpha1.AnnotationRequestPrefix + "cpu=" + amount)
	}
	c.Submit(cpus("a", "1"), cpus("b", "2"))
	settle(c, 0)
	c.Submit(cpus("x", "2").In("other").Annotate(v1alpha1.AnnotationPriority + "=7"))
	settle(c, 0)
	c.Controller.Report(t.Context())
	wantSeries(c,
		`usher_control_limit{control="cluster",control_namespace=""} 10`,
		`usher_control_saturation{control="cluster",control_namespace=""} 0.75`,
		`usher_control_saturation{control="trial",control_namespace="ci"} 2`,
		`usher_control_resource_used{control="cluster",control_namespace="",resource="cpu"} 3`,
		`usher_control_resource_capacity{control="cluster",control_namespace="",resource="cpu"} 4`,
		`usher_control_runs_running{control="cluster",control_namespace="",priority="0",share="ci"} 2`,
		`usher_control_runs_waiting{control="cluster",control_namespace="",priority="7",share="other"} 1`,
		`usher_control_runs_would_hold{control="trial",control_namespace="ci",priority="",share=""} 1`,
	)

	c.Clock.Step(7 * time.Minute)
	c.Finish("a")
	settle(c, 0)
	c.Controller.Report(t.Context())
	wantSeries(c,
		`usher_control_runs_waiting{control="cluster",control_namespace="",priority="7",share="other"} 0`,
		`usher_control_wait_seconds_bucket{control="cluster",control_namespace="",priority="7",share="other",le="300"} 0`,
		`usher_control_wait_seconds_bucket{control="cluster",control_namespace="",priority="7",share="other",le="600"} 1`,
	)
}

func wantSeries(c *clustertest.Cluster, want ...string) {
	c.T.Helper()
	page := c.Scrape()
	for _, series := range want {
		if !strings.Contains(page, series+"\n") {
			c.T.Errorf("there is no %s", series)
		}
	}
}

func TestNoSeriesNamesAControlUnlessAskedFor(t *testing.T) {
	c := clustertest.New(t, "lock: strategy: Queue")
	c.Fixture = controllerstest.New(t)
	c.FailOver()
	c.Submit(PipelineRun("a"), PipelineRun("b"))
	settle(c, 0)
	c.Controller.Report(t.Context())
	if page := c.Scrape(); strings.Contains(page, "usher_control_") {
		t.Error(page)
	}
}

func TestPauseDoesNotCountTowardsTheLongestWait(t *testing.T) {
	c := clustertest.New(t)
	longestWait := func() time.Duration {
		c.Controller.Report(t.Context())
		since := testutil.ToFloat64(c.Env.Metrics.OldestUnpaused)
		if since == 0 {
			return 0
		}
		return c.Clock.Since(time.Unix(int64(since), 0)).Round(time.Minute)
	}
	c.SetControls("lock: strategy: Queue, mode: Paused")
	c.Submit(PipelineRun("a"), PipelineRun("b"))
	settle(c, 0)
	c.Clock.Step(48 * time.Hour)
	if got := longestWait(); got != 0 {
		t.Errorf("in a pause it is %s", got)
	}
	c.SetControls("lock: strategy: Queue")
	settle(c, 0)
	c.Clock.Step(time.Hour)
	if got := longestWait(); got != time.Hour {
		t.Errorf("an hour after the pause it is %s", got)
	}
}
