package intake

import (
	"cmp"
	"slices"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// RunInfo is a run with its groups. It depends on no clock, so it is kept from one view to the next, and never changed.
type RunInfo struct {
	concurrency.Assignment

	Run     *run.Run
	Arrival scheduler.Arrival

	// groups are the Memberships, and then the Kept ones.
	groups []concurrency.Membership
	// sections are the groups in which a PipelineRun has a slot for its tasks. Only the copy in a view has them.
	sections []concurrency.Membership
	// shown is the state that the run itself shows.
	shown    scheduler.State
	hasEnded bool
	// demands lacks the controls that treat all runs alike.
	demands []concurrency.Demand
	// unranked are the controls whose rules have yet to say what the run asks for.
	unranked []*concurrency.Control
	rules    ruleWait
	fit      fit
	record   assume.Record
	// quotaNeeds is set under a control with waitForQuota.
	quotaNeeds []quota.Need

	// wasRefused and givesWay are those of the run's assume.Status.
	wasRefused, givesWay bool
	// isStalled is true of a started run without tasks whose fetch is being retried, or hangs.
	isStalled bool
	// fetchingSince is when the run began to wait for its current fetch, and fetchedAt when its last one ended.
	fetchingSince, fetchedAt time.Time
}

// absent is the state of a run that has no slot and wants none.
const absent scheduler.State = 0

func newRunInfo(r *run.Run, assignment concurrency.Assignment, demands []concurrency.Demand) *RunInfo {
	_, isStamped := r.ArrivalByStamp()
	info := &RunInfo{
		Run: r, Assignment: assignment, Arrival: scheduler.Arrival{At: r.Arrived(), Created: r.Created, IsStamped: isStamped},
		groups: assignment.Memberships, shown: shownBy(r, assignment), hasEnded: r.HasEnded(), demands: demands,
	}
	if len(assignment.Kept) > 0 {
		info.groups = slices.Concat(assignment.Memberships, assignment.Kept)
	}
	return info
}

// waits reports whether usher has yet to let the run create its tasks or its pod.
func waits(r *run.Run, assignment concurrency.Assignment) bool {
	return r.Held() || assignment.Missed && r.SpecStatus == run.StatusNone && !r.Cancelling()
}

func shownBy(r *run.Run, assignment concurrency.Assignment) scheduler.State {
	switch {
	case r.HasEnded(), r.UserPending():
		return absent
	case waits(r, assignment):
		return scheduler.Waiting
	case r.Unreleased() && !r.SpecStatus.Graceful():
		return absent
	case r.SpecStatus.Cancels(), r.Cancelling():
		return scheduler.Stopping
	default:
		return scheduler.Running
	}
}

// IsHeld is Run.Held that also knows a missed run whose gate usher has yet to close.
func (p *RunInfo) IsHeld() bool { return p.shown == scheduler.Waiting }

// isFetching is true of a held run that cannot start before a fetch has ended.
func (p *RunInfo) isFetching() bool { return p.IsHeld() && (p.AwaitsDefinition || p.isStalled) }

// DemandUnder is what the run asks of its group under a control.
func (p *RunInfo) DemandUnder(c *concurrency.Control) concurrency.Demand {
	if i := slices.IndexFunc(p.demands, func(d concurrency.Demand) bool { return d.Control == c }); i >= 0 {
		return p.demands[i]
	}
	return concurrency.Demand{Control: c, Needs: c.NeedsFor(nil)}
}

// MembershipOf takes the GroupID of one of the run's groups.
func (p *RunInfo) MembershipOf(group string) concurrency.Membership {
	all := slices.Concat(p.groups, p.sections)
	return all[slices.IndexFunc(all, func(m concurrency.Membership) bool { return p.GroupID(m) == group })]
}

// ControlOf is nil for a group that is not one of the run's.
func (p *RunInfo) ControlOf(group string) *concurrency.Control {
	if !p.isIn(group) {
		return nil
	}
	return p.MembershipOf(group).Control
}

func compareArrival(a, b *RunInfo) int {
	return cmp.Or(a.Arrival.Compare(b.Arrival), cmp.Compare(a.Run.UID, b.Run.UID))
}

// GivesWay is true of a starting run whose release is not to be sent again for now.
func (p *RunInfo) GivesWay() bool { return p.givesWay }

// briefWait at a gate is not worth the write that takes it off the run's timeouts.
const briefWait = 5 * time.Second

// Release is the write that carries out a verdict to start one of the view's runs.
func (v *View) Release(start scheduler.Verdict) run.Change {
	info, now := v.Run(start.Ticket), v.Snapshot.Now
	change := concurrency.ReleaseInto(info.Run, info.Assignment, v.Index)
	if info.isAtGate() && info.Run.HasStarted() && now.Sub(info.Run.Started) > briefWait {
		change.RestartTimeouts(now)
	}
	record := v.recordAtStart(start)
	info.stampNames(&change, record.Queue.Names)
	change.DropAnnotation(v1alpha1.AnnotationQueueRecord)
	// The record may have been what took the annotations of a refused release past their size limit.
	if annotation := info.annotationOf(record, true); annotation != "" && !info.wasRefused {
		change.SetAnnotation(v1alpha1.AnnotationQueueRecord, annotation)
	}
	return change
}

// recordAtStart adds what the run holds from now on.
func (v *View) recordAtStart(start scheduler.Verdict) assume.Record {
	p := v.Run(start.Ticket)
	record := p.record
	record.Queue = *cmp.Or(start.Record, &record.Queue)
	for _, demand := range p.demands {
		if holds := holding(demand); holds != nil {
			record.Holds = assume.With(record.Holds, demand.Control.ID, holds)
		}
	}
	for _, group := range p.Memberships {
		if holder := start.Ticket.Holder; holder != nil && group.Control.SlotPerHolder {
			record.Until = assume.With(record.Until, group.Control.ID, untilOf(v.parts[p.Run.Namespace].plans[holder.ID], group))
		}
	}
	return record
}

func (p *RunInfo) annotationOf(record assume.Record, hasStarted bool) string {
	if !hasStarted && !p.wasReleased() {
		record.ArrivedIn = nil // Its labels still say that, so an edit costs no write for each run that waits.
	}
	return record.Annotation(p.Run.UID, p.groups, hasStarted)
}
