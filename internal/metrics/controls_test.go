package metrics_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tekton-usher/usher/internal/metrics"
)

// scrape returns the series as Prometheus gets them.
func scrape(t *testing.T, registry *prometheus.Registry) (series []string) {
	t.Helper()
	page := httptest.NewRecorder()
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	handler.ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	for line := range strings.Lines(page.Body.String()) {
		if !strings.HasPrefix(line, "#") {
			series = append(series, line)
		}
	}
	return series
}

func waiting(control metrics.Control, tenant string, priority int) metrics.Tally {
	return metrics.Tally{
		Queue: metrics.Queue{Control: control, Share: tenant, Priority: fmt.Sprint(priority)}, Counts: metrics.Counts{Waiting: 1}, Tenant: tenant,
	}
}

func TestSeriesAreBoundedAndNoRunIsLost(t *testing.T) {
	const most, ofOther = 2000, 17
	registry, now, shared := prometheus.NewRegistry(), time.Now(), metrics.Control{Name: "shared"}
	controls := metrics.NewControls(registry, most)
	states, tallies := []metrics.ControlState{{Control: shared}}, []metrics.Tally{}
	for i := range 500 {
		own := metrics.Control{Namespace: "careless", Name: fmt.Sprint("c", i)}
		states = append(states, metrics.ControlState{Control: own})
		tallies = append(tallies, waiting(shared, "careless", i), waiting(own, "careless", 0))
	}
	tallies = append(tallies, waiting(shared, "quiet", 0))
	controls.Set(states, tallies, now)
	if page := strings.Join(scrape(t, registry), ""); !strings.Contains(page, `priority="0",share="quiet"} 1`) {
		t.Error("a careless tenant has left no room for a quiet one")
	}

	for i := range 500 {
		tallies = append(tallies, waiting(shared, fmt.Sprint("team-", i), 0))
	}
	controls.Set(states, tallies, now)
	series, counted := scrape(t, registry), 0
	for _, line := range series {
		if strings.HasPrefix(line, "usher_control_runs_waiting") {
			var n int
			_, _ = fmt.Sscan(line[strings.LastIndex(line, " "):], &n)
			counted += n
		}
	}
	if len(series) > most+ofOther || len(series) < most/2 || counted != len(tallies) {
		t.Errorf("%d series count %d of %d runs", len(series), counted, len(tallies))
	}

	controls.Set(nil, nil, now.Add(2*time.Hour))
	if left := scrape(t, registry); len(left) > 0 {
		t.Errorf("with no control, there is still %s", left[0])
	}
	controls.Set(states[:1], tallies[len(tallies)-1:], now)
	if page := strings.Join(scrape(t, registry), ""); !strings.Contains(page, `share="team-499"`) {
		t.Error("the room has not been given back")
	}
}

func TestTenantsControlsLeaveRoomForAClusterControl(t *testing.T) {
	registry, shared := prometheus.NewRegistry(), metrics.Control{Name: "shared"}
	controls := metrics.NewControls(registry, 2000)
	var states []metrics.ControlState
	for i := range 500 {
		states = append(states, metrics.ControlState{Control: metrics.Control{Namespace: fmt.Sprint("team-", i), Name: "lock"}})
	}
	controls.Set(states, nil, time.Now())
	controls.Set(append(states, metrics.ControlState{Control: shared}), []metrics.Tally{waiting(shared, "team-1", 0)}, time.Now())
	page := strings.Join(scrape(t, registry), "")
	if !strings.Contains(page, `control="shared",control_namespace="",priority="0",share="team-1"`) {
		t.Error("the cluster control has no series")
	}
}

func TestWaitBucketsHaveRoundMinutes(t *testing.T) {
	registry := prometheus.NewRegistry()
	metrics.NewController(registry, 1000).Controls.ObserveWait(metrics.Queue{}, "", time.Minute, time.Now())
	page := strings.Join(scrape(t, registry), "")
	for _, minutes := range []int{1, 5, 10, 15, 30} {
		if n := strings.Count(page, fmt.Sprintf(`le="%d"`, 60*minutes)); n != 2 {
			t.Errorf("%d of the two histograms of waits have a bucket for %d minutes", n, minutes)
		}
	}
	if !strings.Contains(page, `usher_queue_wait_seconds_bucket{le="204.8"}`) {
		t.Error("a released bucket is gone")
	}
}
