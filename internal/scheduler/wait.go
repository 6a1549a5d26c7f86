package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/quota"
)

type cause uint8

const (
	causeUnknown cause = iota
	causePause
	causeQuota
	causeSize
	causeRoom
	causeReservation
	causeOrder
	// causeFetch is the run's own fetch, and causeOlderFetch that of a run which may be ahead of it.
	causeFetch
	causeOlderFetch
	causeAssistant
	// causeDoubt lasts until a live read confirms the run's groups, and the rules that it depends on have been evaluated.
	causeDoubt
)

// Wait is a run that stays held.
type Wait struct {
	*RunInfo

	// Blocker is the group that keeps it waiting. It is nil without a cause, and while the run's groups are not known.
	Blocker *Group

	cause       cause
	need        concurrency.Need
	shortage    *quota.Shortage
	reservation *reservation
	paused      time.Duration
	// cancelsAt is when a run that is too large will be cancelled, if it will.
	cancelsAt time.Time
}

// Why says what the run waits for. It names no other run.
func (w Wait) Why() string {
	switch {
	case w.cause == causeFetch:
		return w.whyFetching()
	case w.cause == causeSize:
		return w.whyOversized()
	case w.cause == causeOlderFetch:
		return fmt.Sprintf("waiting for an older run's %s to be fetched, since that run may be ahead in %s", w.definitionKind(), w.Blocker)
	case w.cause == causeAssistant:
		return "waiting for its affinity assistant, since another run's has the disk or the node that it needs, and keeping no slot meanwhile"
	case !w.HasCause():
		return "has a slot, and is waiting for usher's controller to start it"
	case w.cause == causeQuota:
		return fmt.Sprintf("waiting for %s, since %s waits for quota", w.shortage, w.Blocker.Control)
	case w.cause == causePause && w.Blocker.Control.Deleted:
		return fmt.Sprintf("waiting a few seconds, in case %s was deleted only to be created again", w.Blocker.Control)
	case w.cause == causePause:
		return fmt.Sprintf("waiting while %s is paused", w.Blocker.Control)
	case w.cause == causeReservation:
		return fmt.Sprintf("waiting in %s, where the free room is reserved for a run that others have passed", w.Blocker)
	case w.cause == causeOrder:
		return fmt.Sprintf("waiting for the runs ahead of it in %s, which keeps strict order", w.Blocker)
	case w.Blocker.Control.Cancels() && w.LacksDefinition:
		return fmt.Sprintf("waiting for an older run to end in %s, which it does not supersede, since its Pipeline does not exist", w.Blocker)
	case w.Blocker.Control.Cancels():
		return fmt.Sprintf("waiting for an older run to stop in %s", w.Blocker)
	}
	capacity := w.Blocker.Control.Capacity[w.need.Resource]
	if capacity.Name == "" {
		return fmt.Sprintf("waiting for a slot in %s, whose limit is %d", w.Blocker, w.Blocker.Control.Limit)
	}
	return fmt.Sprintf("waiting for %s of %s in %s, whose capacity is %s", w.need.Amount, capacity.Name, w.Blocker, capacity.Amount)
}

func (w Wait) definitionKind() string { return strings.TrimSuffix(string(w.Run.Kind), "Run") }

func (w Wait) whyFetching() string {
	switch {
	case w.isStalled:
		return "waiting for a fetch that has failed or hangs, and keeping no slot in a shared queue meanwhile"
	case len(w.Undecided) > 0:
		return fmt.Sprintf("waiting for its %s to be fetched, since %s depends on it", w.definitionKind(), w.Undecided[0].Control)
	default:
		return fmt.Sprintf("waiting for its %s to be fetched, before it takes a slot", w.definitionKind())
	}
}

func (w Wait) whyOversized() string {
	control := w.Blocker.Control
	why := fmt.Sprintf("waiting for a larger capacity in %s: %s", w.Blocker, control.Excess(w.DemandUnder(control).Needs))
	if w.cancelsAt.IsZero() {
		return why
	}
	return fmt.Sprintf("%s. Without one, usher cancels the run at %s UTC", why, w.cancelsAt.UTC().Format(time.DateTime))
}

// IsOversized reports whether the run asks for more than a whole capacity.
func (w Wait) IsOversized() bool { return w.cause == causeSize }

// Explanation is Why, and then the message of the control that the run waits for.
func (w Wait) Explanation() string {
	var message string
	switch {
	case w.Blocker != nil:
		message = w.Blocker.Control.Message
	case len(w.Undecided) > 0:
		message = w.Undecided[0].Control.Message
	}
	if message == "" {
		return w.Why()
	}
	const maxWhy = 700 // A group with many keys must not crowd the message out of an Event.
	return display.Truncate(w.Why(), maxWhy) + ". The control says: " + message
}

// HasCause is false of a run that no control keeps waiting, as far as the snapshot shows.
func (w Wait) HasCause() bool { return w.cause != causeUnknown && !w.IsInDoubt() }

// IsInDoubt is true while nothing can be said of the run, not even that it has a slot.
func (w Wait) IsInDoubt() bool { return w.cause == causeDoubt }

// IsForItsTurn reports whether the run starts as its queue moves up. A pause, a quota and a fetch end in their own time.
func (w Wait) IsForItsTurn() bool {
	isQueued := w.cause == causeRoom || w.cause == causeReservation || w.cause == causeOrder
	return isQueued && !w.Blocker.Control.Cancels()
}

// UnpausedSince is the run's arrival, put off by the time that it has been paused. It is zero in a pause, which somebody has chosen.
// Nobody has chosen a wait for quota, so that counts.
func (w Wait) UnpausedSince() time.Time {
	if w.cause == causePause {
		return time.Time{}
	}
	return w.Arrived.Add(w.paused)
}

func (w Wait) isForFetch() bool { return w.cause == causeFetch || w.cause == causeOlderFetch }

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
			wait := Wait{RunInfo: m.RunInfo, reservation: m.reservation, paused: m.currentRecord().paused}
			c.findCause(&wait, m)
			m.cause, m.blocker = wait.cause, wait.Blocker
			waits = append(waits, wait)
		}
	}
	return waits
}

func (c *cycle) findCause(w *Wait, m *member) {
	switch {
	case m.pausedBy != nil:
		w.cause, w.Blocker = causePause, m.pausedBy
		return
	case m.isFetching():
		w.cause = causeFetch
		return
	case m.isUnranked(), m.hasItsSlots:
		w.cause = causeDoubt
		return
	case m.lacksAssistant:
		w.cause = causeAssistant
		return
	case m.oversized != nil:
		w.cause, w.Blocker, w.cancelsAt = causeSize, m.oversized.group, m.cancelsOversizedAt()
		return
	case m.behindStall != nil:
		w.cause, w.Blocker = causeOlderFetch, m.behindStall
		return
	}
	if shortage, lacksQuota := m.lacksQuota(); lacksQuota {
		asking := slices.IndexFunc(m.queues, func(e *entry) bool { return e.group.Control.WaitsForQuota })
		w.cause, w.Blocker, w.shortage = causeQuota, m.queues[asking].group, new(shortage)
		return
	}
	for _, e := range m.queues {
		if need, isShort := c.shortOf(e, nil); isShort && (w.Blocker == nil || e.group.isNarrowerThan(w.Blocker)) {
			w.cause, w.Blocker, w.need = causeRoom, e.group, need
		}
	}
	if w.Blocker != nil {
		return
	}
	if e := c.reservedAgainst(m); e != nil {
		w.cause, w.Blocker = causeReservation, e.group
		return
	}
	if e := c.waitsForOlderFetch(m); e != nil {
		w.cause, w.Blocker = causeOlderFetch, e.group
		return
	}
	if m.waitsForOthersRules() {
		w.cause = causeDoubt
		return
	}
	if e := c.heldBackBy(m); e != nil {
		w.cause, w.Blocker = causeOrder, e.group
	} else if _, isUnconfirmed := c.Unconfirmed[m.uid]; isUnconfirmed || m.tentative {
		w.cause = causeDoubt
	}
}

// isNarrowerThan picks the full group that a run is likely to wait for the longest: a team's lock, and not the cluster's pool.
func (g *Group) isNarrowerThan(other *Group) bool {
	if g.Control.SpansNamespaces != other.Control.SpansNamespaces {
		return other.Control.SpansNamespaces
	}
	hasLimit := func(g *Group) bool { return g.Control.Limit != concurrency.NoLimit }
	return hasLimit(g) && (!hasLimit(other) || g.Control.Limit < other.Control.Limit)
}

// holdsUpNoOther reports whether the group's other runs go first, whatever their rank, for as long as this one's cause lasts.
func (e *entry) holdsUpNoOther() bool {
	control := e.group.Control
	switch {
	case !e.queuesHere:
		return control.Acts()
	case e.behindStall != nil && !e.isFetching():
		return e.behindStall != e.group
	case e.cause == causePause:
		return control.Mode != v1alpha1.ControlModePaused
	case e.cause == causeRoom:
		return control.SpansNamespaces && !e.blocker.Control.SpansNamespaces && !control.KeepsStrictOrder()
	default:
		return e.cause == causeQuota || e.cause == causeSize || e.cause == causeFetch || e.cause == causeAssistant
	}
}
