package metrics

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Other stands in a label for the names that the bound on series has no room for. No object can have it as its name.
const Other = "(other)"

// idleLife is how long the series of a Queue without runs are kept at zero.
const idleLife = time.Hour

// Control names a control. A cluster control has no namespace.
type Control struct{ Namespace, Name string }

// Queue is the runs under one control that have the same share and priority. Those are empty if the control has none.
type Queue struct {
	Control

	Share, Priority string
}

func (c Control) labels() []string { return []string{c.Namespace, c.Name} }
func (q Queue) labels() []string   { return append(q.Control.labels(), q.Share, q.Priority) }

// ControlState is what there is to say of a control as a whole.
type ControlState struct {
	Control

	// Limit is 0 without one. Saturation is the largest part of its slots, or of any resource, that one group holds.
	Limit, Saturation float64
	Paused            bool
	Resources         []Resource
}

// Resource is the use of one resource, in the group that uses the most.
type Resource struct {
	Name           string
	Used, Capacity float64
}

// Counts are of the runs in a Queue.
type Counts struct{ Running, Waiting, WouldHold, WouldCancel float64 }

// Tally is a part of a Queue's Counts: that of the runs of one namespace.
type Tally struct {
	Queue
	Counts

	Tenant string
}

// Controls exports series by control, whose labels hold names that users chose. So their number is bounded, and each namespace
// may cause only a tenth of them. What does not fit is counted under Other. With a bound of 0 it exports nothing.
type Controls struct {
	limit, saturation, paused, used, capacity *prometheus.GaugeVec
	running, waiting, wouldHold, wouldCancel  *prometheus.GaugeVec
	wait                                      *prometheus.HistogramVec
	cancels                                   *prometheus.CounterVec

	mu       sync.Mutex
	budget   budget
	controls map[Control]*exported[ControlState]
	queues   map[Queue]*exported[Counts]
}

// exported is a set of series that the budget has room for.
type exported[T any] struct {
	charge

	state    T
	lastUsed time.Time
}

// NewControls registers the metrics. maxSeries leaves out the one Queue of Other.
func NewControls(registry prometheus.Registerer, maxSeries int) *Controls {
	f := promauto.With(registry)
	// Prometheus gives each target a label "namespace" of its own.
	control, queue := []string{"control_namespace", "control"}, []string{"control_namespace", "control", "share", "priority"}
	resource := []string{"control_namespace", "control", "resource"}
	gauges := func(name, help string, labels []string) *prometheus.GaugeVec {
		return f.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	return &Controls{
		limit:       gauges("usher_control_limit", "Runs at once in each group, or 0 for no limit.", control),
		saturation:  gauges("usher_control_saturation", "The largest part of the slots, or of any resource, that one group holds.", control),
		paused:      gauges("usher_control_paused", "1 while the control is paused.", control),
		used:        gauges("usher_control_resource_used", "What the started runs hold, in the group that holds the most.", resource),
		capacity:    gauges("usher_control_resource_capacity", "Each group's capacity.", resource),
		running:     gauges("usher_control_runs_running", "Runs that have a slot.", queue),
		waiting:     gauges("usher_control_runs_waiting", "Held runs.", queue),
		wouldHold:   gauges("usher_control_runs_would_hold", "Running runs that a control in Audit mode would hold.", queue),
		wouldCancel: gauges("usher_control_runs_would_cancel", "Running runs that a control in Audit mode would cancel.", queue),
		wait: f.NewHistogramVec(prometheus.HistogramOpts{
			Name: "usher_control_wait_seconds", Help: "Time from a run's arrival to its release.", Buckets: controlWaitBuckets,
		}, queue),
		cancels:  f.NewCounterVec(prometheus.CounterOpts{Name: "usher_control_cancels_total", Help: "Runs that it has cancelled."}, control),
		budget:   budget{most: maxSeries, byTenant: map[string]int{}},
		controls: map[Control]*exported[ControlState]{}, queues: map[Queue]*exported[Counts]{},
	}
}

var controlWaitBuckets = []float64{1, 10, 60, 300, 600, 900, 1800, 3600, 7200, 21600}

// A Queue has four gauges, the buckets, the one without a bound, the sum and the count.
var seriesOfQueue = 4 + len(controlWaitBuckets) + 3

func seriesOf(state ControlState) int { return 4 + 2*len(state.Resources) }

// IsOn is false where there is no need to count.
func (c *Controls) IsOn() bool { return c.budget.most > 0 }

// ObserveWait counts the whole wait of a run of the tenant's that has started.
func (c *Controls) ObserveWait(q Queue, tenant string, waited time.Duration, now time.Time) {
	if !c.IsOn() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wait.WithLabelValues(c.admit(q, tenant, now).labels()...).Observe(waited.Seconds())
}

// CountCancel counts a run that a control has cancelled.
func (c *Controls) CountCancel(control Control) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.controls[control] != nil {
		c.cancels.WithLabelValues(control.labels()...).Inc()
	}
}

// Set takes every control and every run. The controls get room in their order.
func (c *Controls) Set(states []ControlState, tallies []Tally, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setControls(states)
	for _, e := range c.queues {
		e.state = Counts{}
	}
	for _, tally := range tallies {
		sum := &c.queues[c.admit(tally.Queue, tally.Tenant, now)].state
		*sum = Counts{
			sum.Running + tally.Running, sum.Waiting + tally.Waiting, sum.WouldHold + tally.WouldHold, sum.WouldCancel + tally.WouldCancel,
		}
	}
	for q, e := range c.queues {
		c.setQueue(q, e, now)
	}
}

func (c *Controls) setControls(states []ControlState) {
	current := make(map[Control]bool, len(states))
	for _, state := range states {
		current[state.Control] = true
		if e := c.controls[state.Control]; e != nil && !sameResources(e.state, state) {
			c.deleteControl(e)
		}
		if c.controls[state.Control] == nil {
			// It is charged for its Queue of Other too, so that its runs are always counted under its name.
			cost := charge{tenant: state.Namespace, series: seriesOf(state) + seriesOfQueue, isNamespaced: state.Namespace != ""}
			if !c.budget.take(cost) {
				continue
			}
			c.controls[state.Control] = &exported[ControlState]{charge: cost}
		}
		c.controls[state.Control].state = state
		c.setControl(state)
	}
	for name, e := range c.controls {
		if !current[name] {
			c.deleteControl(e)
		}
	}
}

func sameResources(a, b ControlState) bool {
	return slices.EqualFunc(a.Resources, b.Resources, func(a, b Resource) bool { return a.Name == b.Name })
}

func (c *Controls) setControl(state ControlState) {
	labels, paused := state.labels(), 0.0
	if state.Paused {
		paused = 1
	}
	c.limit.WithLabelValues(labels...).Set(state.Limit)
	c.saturation.WithLabelValues(labels...).Set(state.Saturation)
	c.paused.WithLabelValues(labels...).Set(paused)
	c.cancels.WithLabelValues(labels...) // A rate needs a zero before the first cancel.
	for _, r := range state.Resources {
		c.used.WithLabelValues(append(labels, r.Name)...).Set(r.Used)
		c.capacity.WithLabelValues(append(labels, r.Name)...).Set(r.Capacity)
	}
}

func (c *Controls) deleteControl(e *exported[ControlState]) {
	labels := e.state.labels()
	for _, vec := range []*prometheus.GaugeVec{c.limit, c.saturation, c.paused} {
		vec.DeleteLabelValues(labels...)
	}
	c.cancels.DeleteLabelValues(labels...)
	for _, r := range e.state.Resources {
		c.used.DeleteLabelValues(append(labels, r.Name)...)
		c.capacity.DeleteLabelValues(append(labels, r.Name)...)
	}
	if other := (Queue{e.state.Control, Other, Other}); c.queues[other] != nil {
		c.deleteQueue(other)
	}
	c.budget.refund(e.charge)
	delete(c.controls, e.state.Control)
}

// admit returns the Queue under which these runs are counted.
func (c *Controls) admit(q Queue, tenant string, now time.Time) Queue {
	cost := charge{tenant: tenant, series: seriesOfQueue, isNamespaced: q.Namespace != ""}
	switch {
	case c.queues[q] != nil:
	case c.budget.take(cost):
		c.queues[q] = &exported[Counts]{charge: cost}
	case c.controls[q.Control] != nil:
		q = Queue{q.Control, Other, Other}
	default:
		q = Queue{Control{Other, Other}, Other, Other}
	}
	if c.queues[q] == nil {
		c.queues[q] = &exported[Counts]{}
	}
	c.queues[q].lastUsed = now
	return q
}

func (c *Controls) setQueue(q Queue, e *exported[Counts], now time.Time) {
	if now.Sub(e.lastUsed) > idleLife {
		c.deleteQueue(q)
		return
	}
	labels := q.labels()
	c.running.WithLabelValues(labels...).Set(e.state.Running)
	c.waiting.WithLabelValues(labels...).Set(e.state.Waiting)
	c.wouldHold.WithLabelValues(labels...).Set(e.state.WouldHold)
	c.wouldCancel.WithLabelValues(labels...).Set(e.state.WouldCancel)
	c.wait.WithLabelValues(labels...) // A rate needs a zero before the first wait.
}

func (c *Controls) deleteQueue(q Queue) {
	for _, vec := range []*prometheus.GaugeVec{c.running, c.waiting, c.wouldHold, c.wouldCancel} {
		vec.DeleteLabelValues(q.labels()...)
	}
	c.wait.DeleteLabelValues(q.labels()...)
	c.budget.refund(c.queues[q].charge)
	delete(c.queues, q)
}
