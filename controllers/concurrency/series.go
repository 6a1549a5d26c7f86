package concurrency

import (
	"strconv"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/metrics"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/units"
	"github.com/tekton-usher/usher/internal/waiting"
)

// setControlSeries exports the state of each control.
func (r *reporter) setControlSeries(latest *summary, groups map[*concurrency.Control][]*waiting.Group) {
	type auditKey struct {
		run     *run.Run
		control *concurrency.Control
	}
	audits := map[auditKey]waiting.Audit{}
	for _, queues := range latest.queues {
		for _, audit := range queues.Audits() {
			audits[auditKey{audit.Run, audit.Control}] = audit
		}
	}
	var (
		states  []metrics.ControlState
		tallies []metrics.Tally
	)
	for _, c := range r.controls.Index().At(r.Clock.Now()).All() {
		if c.Problem != nil {
			continue
		}
		states = append(states, stateOf(c, groups[c]))
		tally := func(info *intake.RunInfo, counts metrics.Counts) {
			if audit, found := audits[auditKey{info.Run, c}]; found && audit.Cancels {
				counts.WouldCancel = 1
			} else if found {
				counts.WouldHold = 1
			}
			tallies = append(tallies, metrics.Tally{Queue: queueOf(info, c), Counts: counts, Tenant: info.Run.Namespace})
		}
		for _, info := range waiting.RunningIn(groups[c]) {
			tally(info, metrics.Counts{Running: 1})
		}
		for _, g := range groups[c] {
			for _, info := range g.Sharing {
				tally(info, metrics.Counts{}) // It has no slot of its own, and an audit may be about it.
			}
			for _, info := range g.Waiting {
				tally(info, metrics.Counts{Waiting: 1})
			}
		}
	}
	r.Metrics.Controls.Set(states, tallies, r.Clock.Now())
}

func stateOf(c *concurrency.Control, groups []*waiting.Group) metrics.ControlState {
	state := metrics.ControlState{
		Control: metrics.Control{Namespace: c.Namespace, Name: c.Name}, Limit: float64(c.Limit), Paused: c.Mode == v1alpha1.ControlModePaused,
	}
	for _, use := range waiting.MostUsed(c, groups) {
		resource := metrics.Resource{
			Name: use.Name, Used: float64(use.Used) / float64(units.One), Capacity: float64(use.Amount) / float64(units.One),
		}
		state.Resources = append(state.Resources, resource)
		if resource.Capacity > 0 {
			state.Saturation = max(state.Saturation, resource.Used/resource.Capacity)
		}
	}
	for _, g := range groups {
		if c.Limit != scheduler.NoLimit {
			state.Saturation = max(state.Saturation, float64(len(g.Running))/state.Limit)
		}
	}
	return state
}

func queueOf(info *intake.RunInfo, c *concurrency.Control) metrics.Queue {
	demand := info.DemandUnder(c)
	q := metrics.Queue{Control: metrics.Control{Namespace: c.Namespace, Name: c.Name}, Share: demand.Share}
	if c.Order == v1alpha1.OrderPriority {
		q.Priority = strconv.FormatInt(demand.Priority, 10)
	}
	return q
}
