package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/quota"
)

type cause uint8

const (
	causeUnknown cause = iota
	causePause
	causeQuota
	causeRoom
	causeReservation
	causeOrder
)

// Wait is a run that stays held.
type Wait struct {
	*RunInfo

	// Blocker is the group that keeps it waiting, if one does.
	Blocker *Group

	cause       cause
	need        concurrency.Need
	shortage    *quota.Shortage
	follows     bool
	reservation *reservation
}

// Why says what the run waits for. It names no other run.
func (w Wait) Why() string {
	switch {
	case len(w.Undecided) > 0:
		return fmt.Sprintf("waiting for its Pipeline to be fetched, since %s depends on the Pipeline's name", w.Undecided[0])
	case w.cause == causeUnknown && w.follows:
		return "waiting for an older run's Pipeline to be fetched, since that run may be ahead in the same group"
	case w.cause == causeUnknown:
		return "has a slot, and is waiting for usher's controller to start it"
	case w.cause == causeQuota:
		return "waiting for " + w.shortage.String()
	case w.cause == causePause && w.Blocker.Control.Deleted:
		return fmt.Sprintf("waiting a few seconds, in case %s was deleted only to be created again", w.Blocker.Control)
	case w.cause == causePause:
		return fmt.Sprintf("waiting while %s is paused", w.Blocker.Control)
	case w.cause == causeReservation:
		return fmt.Sprintf("waiting in %s, where the free room is reserved for a run that others have passed", w.Blocker)
	case w.cause == causeOrder:
		return fmt.Sprintf("waiting for the runs ahead of it in %s, which keeps strict order", w.Blocker)
	case w.Blocker.Control.Cancels():
		return fmt.Sprintf("waiting for an older run to stop in %s", w.Blocker)
	}
	capacity := w.Blocker.Control.Capacity[w.need.Resource]
	if capacity.Name == "" {
		return fmt.Sprintf("waiting for a slot in %s, whose limit is %d", w.Blocker, w.Blocker.Control.Limit)
	}
	return fmt.Sprintf("waiting for %s of %s in %s, whose capacity is %s", w.need.Amount, capacity.Name, w.Blocker, capacity.Amount)
}

// Passed is when the run was first passed in the group, or zero. It reserves from the control's ReserveAfter later.
func (w Wait) Passed(g *Group) time.Time { return w.record.under(g.Control).Passed }

// Reserves reports whether the run has a reservation in force in the group.
func (w Wait) Reserves(g *Group) bool {
	return w.reservation != nil && slices.ContainsFunc(w.reservation.heldIn, func(e *entry) bool { return e.group == g })
}

func (c *cycle) waits() []Wait {
	waits := make([]Wait, 0, len(c.members))
	for _, m := range c.members {
		if m.state == waiting {
			wait := Wait{RunInfo: m.RunInfo, follows: m.follows, reservation: m.reservation}
			c.findCause(&wait, m)
			waits = append(waits, wait)
		}
	}
	return waits
}

func (c *cycle) findCause(w *Wait, m *member) {
	if m.pausedBy != nil {
		w.cause, w.Blocker = causePause, m.pausedBy
		return
	}
	if shortage, lacksQuota := m.lacksQuota(); lacksQuota {
		w.cause, w.shortage = causeQuota, new(shortage)
		return
	}
	for _, e := range m.gates {
		if need, isShort := c.shortOf(e, nil); isShort {
			w.cause, w.Blocker, w.need = causeRoom, e.group, need
			return
		}
	}
	if e := c.reservedAgainst(m); e != nil {
		w.cause, w.Blocker = causeReservation, e.group
		return
	}
	if e := c.heldBackBy(m); e != nil {
		w.cause, w.Blocker = causeOrder, e.group
		return
	}
	// Whoever sees only one namespace cannot see that such a group is full.
	for _, e := range m.gates {
		if e.group.Control.SpansNamespaces && len(e.needs) > 0 {
			w.cause, w.Blocker, w.need = causeRoom, e.group, e.needs[0]
			return
		}
	}
}
