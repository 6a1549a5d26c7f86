package scheduler

import (
	"fmt"
	"slices"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// Audit is what a control in Audit mode would have done to a run.
type Audit struct {
	Run     *run.Run
	Control *concurrency.Control
	// Cancels is false where the run would have waited.
	Cancels bool
	Message string
}

func (c *cycle) audit() []Audit {
	var audits []Audit
	for _, g := range c.groups {
		if g.Control.Acts() {
			continue
		}
		if g.Control.Cancels() {
			audits = append(audits, g.auditCancels()...)
		} else {
			audits = append(audits, g.auditQueue()...)
		}
	}
	return audits
}

func (g *Group) auditCancels() []Audit {
	var audits []Audit
	for _, m := range slices.Backward(g.members) {
		if !m.state.isLive() {
			continue
		}
		if g.pushesOut(m) {
			audits = append(audits, Audit{m.Run, g.Control, true, fmt.Sprintf("%s would cancel this run: %s", g.Control, g.supersededBy())})
		}
		g.spare(m)
	}
	return audits
}

// auditQueue lets the runs into an empty copy of the group, oldest first.
func (g *Group) auditQueue() []Audit {
	var audits []Audit
	replay := &Group{Membership: g.Membership}
	for _, m := range g.members {
		if !m.state.hasSlot() {
			continue
		}
		if overdrawn := replay.reserve(m); overdrawn && m.state == running {
			message := fmt.Sprintf("%s would hold this run: its limit is %d", g, g.Control.Limit)
			audits = append(audits, Audit{Run: m.Run, Control: g.Control, Message: message})
		}
	}
	return audits
}
