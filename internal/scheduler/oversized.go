package scheduler

import (
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/times"
)

// A run that asks for more than a whole capacity waits out of line, since the capacity may be a slip, or 0 while builders are down.
// Only one that was too large from its arrival on is cancelled, and only after concurrency.OversizedGrace.

// fit is what a leader has seen of a run's size. It is zero until the run has been looked at.
type fit uint8

const (
	// neverFitted means that the run has been too large ever since it arrived.
	neverFitted fit = iota + 1
	// mayFit means that it has fitted, or that it arrived under a capacity which is no longer known or was 0.
	mayFit
)

func (p *RunInfo) setFit(previous *RunInfo) {
	if p.fit = previous.fit; p.fit == mayFit || p.AwaitsDefinition || len(p.unranked) > 0 {
		return
	}
	p.fit = mayFit
	if slices.ContainsFunc(p.demands, func(d concurrency.Demand) bool {
		cameUnderIt := previous.fit == neverFitted || !p.Arrived.Before(d.Control.Since)
		return d.Control.Acts() && d.Control.NeverFits(d.Needs) && cameUnderIt
	}) {
		p.fit = neverFitted
	}
}

// cancelsOversizedAt is zero for a run that goes on waiting. Each edit of the control gives the admin the whole grace again.
func (m *member) cancelsOversizedAt() time.Time {
	if e := m.oversized; e != nil && m.fit == neverFitted && e.group.Control.NeverFits(e.needs) {
		return times.Latest(m.Arrived, e.group.Control.Since).Add(concurrency.OversizedGrace)
	}
	return time.Time{}
}

// refuseOversized cancels the new runs that would not fit even in an empty group.
func (c *cycle) refuseOversized() {
	for _, m := range c.members {
		switch due := m.cancelsOversizedAt(); {
		case due.IsZero() || !m.mayBeCancelled():
		case due.After(c.Now):
			c.wakeAt(due)
		default:
			control := m.oversized.group.Control
			c.cancelWaiting(m, control, ReasonExceedsCapacity, control.Excess(m.oversized.needs))
		}
	}
}
