// Package metrics defines what usher exports to Prometheus. Outside Controls, no label
// holds a name that a user chose, so the number of series is fixed.
package metrics

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Webhook is what each webhook replica exports.
type Webhook struct {
	Requests           *prometheus.CounterVec
	Duration           *prometheus.HistogramVec
	RetriesExhausted   prometheus.Counter
	CertificateExpiry  prometheus.Gauge
	CertificateInvalid prometheus.Gauge
}

// NewWebhook registers the webhook's metrics.
func NewWebhook(registry prometheus.Registerer) *Webhook {
	f := factory{promauto.With(registry)}
	return &Webhook{
		Requests: f.counters("usher_admission_requests_total", "Admission requests answered.", "route", "outcome"),
		Duration: f.NewHistogramVec(prometheus.HistogramOpts{
			Name: "usher_admission_duration_seconds", Help: "Time taken to answer an admission request.",
			Buckets: prometheus.ExponentialBuckets(0.0001, 4, 9),
		}, []string{"route"}),
		RetriesExhausted:   f.retriesExhausted(),
		CertificateExpiry:  f.gauge("usher_certificate_expiry_timestamp_seconds", "When the certificate being served expires."),
		CertificateInvalid: f.gauge("usher_certificate_secret_invalid", "1 while the Secret holds no usable pair."),
	}
}

// Observe counts an answered admission request.
func (w *Webhook) Observe(route, outcome string, took time.Duration) {
	w.Requests.WithLabelValues(route, outcome).Inc()
	w.Duration.WithLabelValues(route).Observe(took.Seconds())
}

// Controller is what each controller replica exports. A standby's values stay zero.
type Controller struct {
	Leader prometheus.Gauge
	// StalledWatches is kept by a standby too.
	StalledWatches *prometheus.GaugeVec

	Held             *prometheus.GaugeVec
	LongestQueue     prometheus.Gauge
	OldestHeld       prometheus.Gauge
	OldestUnpaused   prometheus.Gauge
	Wait             prometheus.Histogram
	Cancels          *prometheus.CounterVec
	FailedWrites     prometheus.Counter
	WaitingLines     prometheus.Counter
	ControlsNotReady prometheus.Gauge
	Controls         *Controls

	Repairs, Moves, BlockedTasks prometheus.Counter
	Retries                      *prometheus.CounterVec
	RetriesExhausted             prometheus.Counter

	ClaimsReclaimed prometheus.Counter
	BytesReclaimed  prometheus.Counter
	Orphans         prometheus.Gauge
}

// NewController registers the controller's metrics.
func NewController(registry prometheus.Registerer, maxControlSeries int) *Controller {
	f := factory{promauto.With(registry)}
	return &Controller{
		Leader: f.gauge("usher_controller_leader", "1 on the replica that holds the lease."),
		StalledWatches: f.NewGaugeVec(prometheus.GaugeOpts{
			Name: "usher_watch_stalled", Help: "1 while the watch of a resource has not followed the cluster for 30 seconds.",
		}, []string{"resource"}),
		Held: f.NewGaugeVec(prometheus.GaugeOpts{
			Name: "usher_runs_held", Help: "Runs that wait for usher to start them.",
		}, []string{"kind"}),
		LongestQueue: f.gauge("usher_queue_depth_max", "Waiting runs in the group that has the most."),
		OldestHeld:   f.gauge("usher_oldest_held_run_timestamp_seconds", "When the longest-waiting run arrived, or 0."),
		OldestUnpaused: f.gauge("usher_oldest_unpaused_run_timestamp_seconds",
			"The same of the runs that are not paused, each put off by the time that it was paused."),
		Controls: NewControls(registry, maxControlSeries),
		Wait: f.NewHistogram(prometheus.HistogramOpts{
			Name: "usher_queue_wait_seconds", Help: "Time from a run's arrival to its release.",
			Buckets: slices.Sorted(slices.Values(append(prometheus.ExponentialBuckets(0.05, 4, 10), 60, 300, 600, 900, 1800))),
		}),
		Cancels:          f.counters("usher_run_cancels_total", "Runs that usher cancelled.", "reason"),
		FailedWrites:     f.counter("usher_run_write_failures_total", "Releases and cancels that failed and will be tried again."),
		WaitingLines:     f.counter("usher_waiting_line_writes_total", "Writes that were sent to keep the runs' waiting annotation true."),
		ControlsNotReady: f.gauge("usher_controls_not_ready", "Controls whose Ready condition is false."),
		Repairs:          f.counter("usher_affinity_repairs_total", "Pods rebuilt because their affinity assistant did not exist."),
		Moves:            f.counter("usher_assistant_moves_total", "Affinity assistants moved to a node on which their task can run."),
		BlockedTasks: f.counter("usher_tasks_blocked_total",
			"Tasks that have waited a minute for an assistant or a workspace, beyond usher's help."),
		Retries:          f.counters("usher_resolution_retries_total", "Resolution attempts that usher asked for.", "resolver"),
		RetriesExhausted: f.retriesExhausted(),
		ClaimsReclaimed:  f.counter("usher_claims_reclaimed_total", "Claims that went after usher deleted or freed them."),
		BytesReclaimed:   f.counter("usher_claim_bytes_reclaimed_total", "Size of those claims."),
		Orphans:          f.gauge("usher_claims_orphaned", "Claims that look leaked, and whose run is gone."),
	}
}

type factory struct{ promauto.Factory }

// retriesExhausted is counted by whichever of the webhook and the controller ends a request.
func (f factory) retriesExhausted() prometheus.Counter {
	return f.counter("usher_resolution_exhausted_total", "Resolution failures let through because their budget was spent.")
}

func (f factory) gauge(name, help string) prometheus.Gauge {
	return f.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
}

func (f factory) counter(name, help string) prometheus.Counter {
	return f.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
}

func (f factory) counters(name, help string, labels ...string) *prometheus.CounterVec {
	return f.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}
