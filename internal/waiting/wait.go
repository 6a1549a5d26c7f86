package waiting

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// Wait is a run that stays held.
type Wait struct {
	*intake.RunInfo

	// Blocker is the group that keeps it waiting, or nil if the cause lies in none.
	Blocker *Group

	verdict *scheduler.Verdict
}

// Reason is the kind of the wait's cause.
func (w Wait) Reason() scheduler.Reason { return w.verdict.Reason }

// Why says what the run waits for. It names no other run.
func (w Wait) Why() string {
	switch w.Reason() {
	case scheduler.Fetching:
		if len(w.Undecided) > 0 {
			return fmt.Sprintf("waiting for its %s to be fetched, since %s depends on it", w.definitionKind(), w.Control())
		}
		return fmt.Sprintf("waiting for its %s to be fetched, before it takes a slot", w.definitionKind())
	case scheduler.FetchingTasks:
		return fmt.Sprintf("waiting for its Tasks to be fetched, since they decide what it needs in %s", w.Blocker)
	case scheduler.FarBack:
		return fmt.Sprintf("waiting for the runs ahead of it in %s", w.Blocker)
	case scheduler.Stalled:
		return "waiting for a fetch that has failed or hangs, and keeping no slot in a shared queue meanwhile"
	case scheduler.OlderFetch:
		kind := w.definitionKind()
		isMeasured := slices.ContainsFunc(w.verdict.Ticket.Requests, func(r scheduler.Request) bool { return r.Sizing != 0 })
		if w.Control().SlotPerHolder || isMeasured {
			kind = "Pipeline or Task"
		}
		return fmt.Sprintf("waiting for an older run's %s to be fetched, since that run may be ahead in %s", kind, w.Blocker)
	case scheduler.OlderRun:
		return fmt.Sprintf("waiting for a PipelineRun that is ahead in %s, and has yet to reach its task there", w.Blocker)
	case scheduler.NoAssistant:
		return "waiting for its affinity assistant, since another run's has the disk or the node that it needs, and keeping no slot meanwhile"
	case scheduler.NoQuota:
		return w.whyNoQuota()
	case scheduler.Paused:
		return whyPaused(w.Control())
	case scheduler.Reserved:
		return fmt.Sprintf("waiting in %s, where the free room is reserved for a run that others have passed", w.Blocker)
	case scheduler.OutOfOrder:
		return fmt.Sprintf("waiting for the runs ahead of it in %s, which keeps strict order", w.Blocker)
	case scheduler.TooLarge:
		return w.whyTooLarge()
	case scheduler.Full:
		return w.whyFull()
	default:
		return "has a slot, and is waiting for usher's controller to start it"
	}
}

func (w Wait) definitionKind() string { return strings.TrimSuffix(string(w.Run.Kind), "Run") }

func whyPaused(c *concurrency.Control) string {
	switch {
	case c.Deleted:
		return fmt.Sprintf("waiting a few seconds, in case %s was deleted only to be created again", c)
	case c.PausedByCalendar:
		return fmt.Sprintf("waiting while %s is paused, %s", c, Until(c.Pause))
	default:
		return fmt.Sprintf("waiting while %s is paused", c)
	}
}

// Shortage is nil unless the run waits for quota.
func (w Wait) Shortage() *quota.Shortage { return w.verdict.Shortage }

func (w Wait) whyNoQuota() string {
	why := fmt.Sprintf("waiting for %s, since %s waits for quota", w.Shortage(), w.Control())
	if w.Shortage().Kept == 0 {
		return why
	}
	return why + ". The claims of finished runs fill it: delete those runs, or turn on cleanup with " + v1alpha1.AnnotationCleanup
}

func (w Wait) whyTooLarge() string {
	why := fmt.Sprintf("waiting for a larger capacity in %s: %s", w.Blocker, w.DemandUnder(w.Control()).Excess())
	if w.verdict.CancelsAt.IsZero() {
		return why
	}
	return fmt.Sprintf("%s. Without one, usher cancels the run at %s UTC", why, w.verdict.CancelsAt.UTC().Format(time.DateTime))
}

func (w Wait) whyFull() string {
	control, need := w.Control(), w.verdict.Need
	switch capacity := control.Capacity[need.Resource]; {
	case control.Cancels() && w.Run.IsChild():
		return fmt.Sprintf("waiting for a slot in %s, since a child pipeline supersedes no run", w.Blocker)
	case control.Cancels() && w.LacksDefinition:
		return fmt.Sprintf("waiting for an older run to end in %s, which it does not supersede, since its Pipeline does not exist", w.Blocker)
	case control.Cancels():
		return fmt.Sprintf("waiting for an older run to stop in %s", w.Blocker)
	case capacity.Name == "" && control.Slots != nil:
		return fmt.Sprintf("waiting for one of %s in %s", display.Count(control.Limit, "named slot"), w.Blocker)
	case capacity.Name == "" && control.SlotPerHolder:
		return fmt.Sprintf("waiting for a slot in %s, whose limit is %s", w.Blocker, display.Count(control.Limit, "PipelineRun"))
	case capacity.Name == "":
		return fmt.Sprintf("waiting for a slot in %s, whose limit is %d", w.Blocker, control.Limit)
	default:
		return fmt.Sprintf("waiting for %s of %s in %s, whose capacity is %s", need.Amount, capacity.Name, w.Blocker, capacity.Amount)
	}
}

// Control is the one that the run waits for, or nil.
func (w Wait) Control() *concurrency.Control {
	switch {
	case w.Blocker != nil:
		return w.Blocker.Control
	case len(w.Undecided) > 0:
		return w.Undecided[0].Control
	default:
		return nil
	}
}

// Explanation is Why, and then the message of the control that the run waits for.
func (w Wait) Explanation() string {
	control := w.Control()
	if control == nil || control.Message == "" {
		return w.Why()
	}
	const maxWhy = 700 // A group with many keys must not crowd the message out of an Event.
	return display.Truncate(w.Why(), maxWhy) + ". The control says: " + control.Message
}

// HasCause is false of a run that no control keeps waiting, as far as the view shows.
func (w Wait) HasCause() bool { return hasCause(w.Reason()) }

func hasCause(reason scheduler.Reason) bool { return reason != "" && reason != scheduler.InDoubt }

// isInDoubt is true for the moment in which nothing certain can be said of a wait.
func isInDoubt(verdict *scheduler.Verdict) bool {
	return verdict.Reason == scheduler.InDoubt || verdict.Ticket.Gate(scheduler.Unconfirmed, scheduler.Cancelling) != nil
}

// isForItsTurn reports whether the run starts as its queue moves up. A pause, a quota and a fetch end in their own time.
func (w Wait) isForItsTurn() bool {
	isQueued := w.Reason() == scheduler.Full || w.Reason() == scheduler.Reserved || w.Reason() == scheduler.OutOfOrder
	return isQueued && !w.Control().Cancels()
}

func (w Wait) record() *scheduler.Record { return cmp.Or(w.verdict.Record, &w.verdict.Ticket.Record) }

// UnpausedSince is the run's arrival, put off by the time that it has been paused. It is zero in a pause, which somebody has chosen.
// Nobody has chosen a wait for quota, so that counts.
func (w Wait) UnpausedSince() time.Time {
	if w.Reason() == scheduler.Paused {
		return time.Time{}
	}
	return w.Arrival.At.Add(w.record().Paused.Total)
}

// IsPutFirst reports whether someone has put the run first, or a run above it.
func (w Wait) IsPutFirst() bool { return !w.verdict.Ticket.PutFirstAt.IsZero() }

// Passed is when the run was first passed in the group, or zero. It reserves from the control's ReserveAfter later.
func (w Wait) Passed(g *Group) time.Time { return w.record().Passed[g.Control.ID] }

// Reservation says why the run reserves room in the group, or when it will. It is empty for a run that has not been passed there.
func (w Wait) Reservation(g *Group, now time.Time) string {
	passed := w.Passed(g)
	if w.IsPutFirst() {
		return "put first by hand"
	}
	if passed.IsZero() || g.Control.KeepsStrictOrder() {
		return ""
	}
	why := "a run ranked below it took room that it needs at " + passed.UTC().Format(time.RFC3339)
	switch {
	case slices.Contains(g.scheduled.Reserving, w.verdict.Ticket):
		return "reserves its request, since " + why
	case passed.Add(g.Control.ReserveAfter).After(now):
		return fmt.Sprintf("will reserve its request %s after %s", g.Control.ReserveAfter, why)
	default:
		return "will reserve its request once it is next in line, since " + why
	}
}
