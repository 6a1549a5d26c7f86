// Package controllerstest gives a reconciler's unit test a fake clock, the default settings and a record of its Events.
package controllerstest

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/metrics"
	"github.com/tekton-usher/usher/internal/run/runtest"
)

// Fixture is embedded by a test's fake cluster.
type Fixture struct {
	T     testing.TB
	Env   controllers.Env
	Clock *clocktesting.FakeClock
	// Requests is for the fake client to note its calls in. Events has each Event's reason and subject.
	Requests, Events Log

	registry *prometheus.Registry
}

// New takes the controller's flags. Its clock starts at runtest.At(100).
func New(tb testing.TB, flags ...string) *Fixture {
	tb.Helper()
	settings, err := config.FromArgs(flags)
	if err != nil {
		tb.Fatal(err)
	}
	f := &Fixture{T: tb, Clock: clocktesting.NewFakeClock(runtest.At(100)), registry: prometheus.NewRegistry()}
	f.Env = controllers.Env{Config: settings, Events: f, Metrics: metrics.NewController(f.registry, settings.MaxControlSeries), Clock: f.Clock}
	return f
}

// Scrape returns the metrics as Prometheus gets them.
func (f *Fixture) Scrape() string {
	page := httptest.NewRecorder()
	handler := promhttp.HandlerFor(f.registry, promhttp.HandlerOpts{})
	handler.ServeHTTP(page, httptest.NewRequestWithContext(f.T.Context(), http.MethodGet, "/", nil))
	return page.Body.String()
}

// Record implements controllers.EventRecorder.
func (f *Fixture) Record(e events.Event) { f.Events.Add(string(e.Reason) + " " + e.About.Name) }

// MustReconcile returns how soon the reconciler wants to be called again, or 0.
func (f *Fixture) MustReconcile(r reconcile.Reconciler, namespace, name string) time.Duration {
	f.T.Helper()
	result, err := r.Reconcile(f.T.Context(), controllers.Key(namespace, name))
	if err != nil {
		f.T.Fatal(err)
	}
	return result.RequeueAfter
}

// Log is a list of what has happened. The zero value is empty.
type Log struct {
	mu      sync.Mutex
	entries []string
}

// Add may be called from any goroutine.
func (l *Log) Add(entry string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, entry)
}

// Take empties the log, and returns what was in it.
func (l *Log) Take() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries := slices.Clone(l.entries)
	l.entries = nil
	return entries
}

// Want fails the test unless these entries, and no others, were added since the last look.
func (l *Log) Want(t *testing.T, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, l.Take(), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
