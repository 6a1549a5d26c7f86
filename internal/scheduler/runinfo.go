package scheduler

import (
	"iter"
	"slices"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/workload"
)

// RunInfo is a run with its groups. It depends on no clock, so it is kept from one snapshot to the next, and never changed.
type RunInfo struct {
	concurrency.Assignment

	Run     *run.Run
	Arrived time.Time
	// demands lacks the controls that treat all runs alike.
	demands []concurrency.Demand
	// unranked are the controls whose rules have yet to say what the run asks for, and rulesAskedAt is when they were last asked.
	unranked                        []*concurrency.Control
	rulesAskedAt, rulesAwaitedUntil time.Time
	isAwaitedByAll                  bool
	record                          Record
	// omitsStamp is true after a refused release, in case the record's stamp took the annotations past their size limit.
	omitsStamp bool
	// quotaNeeds is set under a control with waitForQuota.
	quotaNeeds []quota.Need
	// releasedPast has the short names of the controls that the run need not wait for.
	releasedPast []string
	// stamped is false where Arrived is only a guess within its second, and sequence is that of the run's Creation.
	stamped  bool
	sequence uint64
	// arrivedByWatch is true where Arrived is the Creation's MissedStart.
	arrivedByWatch bool
	// isStalled is true of a started run without tasks whose fetch is being retried, or hangs.
	isStalled bool
	// fetchHasFailed is true of a Pending run whose Pipeline usher could not fetch.
	fetchHasFailed bool
	// fetchingSince is when the run began to wait for its current fetch, and fetchedAt when its last one ended.
	fetchingSince, fetchedAt time.Time
	fit                      fit
	// These spare each pass a look into thousands of runs and their labels.
	uid types.UID
	// remembered is for the Cache alone, under its lock.
	remembered        *runState
	enrolments        []enrolment
	shown             state
	ended, cancelling bool
	stuck             bool
	hasRecord         bool
}

func (p *RunInfo) setRecord(record Record) { p.record, p.hasRecord = record, record.isSet() }

// NewRunInfo prepares a run for scheduling.
func NewRunInfo(r *run.Run, assignment concurrency.Assignment, demands ...concurrency.Demand) *RunInfo {
	_, stamped := r.ArrivalByStamp()
	info := &RunInfo{
		Run: r, Assignment: assignment, demands: demands, Arrived: r.Arrived(), stamped: stamped, releasedPast: concurrency.ReleasedPast(r),
		shown: stateOf(r, assignment), ended: hasEnded(r), cancelling: r.Cancelling() && !r.Deleting && !r.ManagedElsewhere, uid: r.UID,
	}
	info.stuck = info.isStuckAtGate()
	if assignment.Missed && !stamped {
		info.releasedPast = nil // That came with a copy.
	}
	if info.isFetching() {
		info.fetchingSince = info.Arrived
	}
	for membership := range info.allMemberships() {
		demand := info.DemandUnder(membership.Control)
		info.enrolments = append(info.enrolments, enrolment{
			group: groupIDOf(r, membership), share: unique.Make(demand.Share), needs: demand.Needs, priority: demand.Priority,
		})
	}
	return info
}

// IsHeld is Run.Held that also knows a missed run whose gate usher has yet to close.
func (p *RunInfo) IsHeld() bool { return p.shown == waiting }

// isFetching is true of a held run that cannot start before a fetch has ended.
func (p *RunInfo) isFetching() bool { return p.shown == waiting && (p.AwaitsDefinition || p.isStalled) }

// enrolment is what a cycle needs to put a run into one of its groups: those of its Memberships, and then the Kept ones.
type enrolment struct {
	group    groupID
	share    unique.Handle[string]
	needs    []concurrency.Need
	priority int64
}

// DemandUnder is what the run asks of its group under a control.
func (p *RunInfo) DemandUnder(c *concurrency.Control) concurrency.Demand {
	if d := demandUnder(p.demands, c); d != nil {
		return *d
	}
	return concurrency.Demand{Control: c, Needs: c.NeedsFor(nil)}
}

func (p *RunInfo) allMemberships() iter.Seq[concurrency.Membership] {
	return slices.Values(slices.Concat(p.Memberships, p.Kept))
}

// state is a run's part in its groups.
type state uint8

const (
	absent   state = iota // has no slot and wants none
	waiting               // held by usher
	running               // has a slot
	stopping              // has a slot, and is on its way out
)

func (s state) hasSlot() bool { return s == running || s == stopping }

// isLive is true of a run that nobody has ended.
func (s state) isLive() bool { return s == waiting || s == running }

func hasEnded(r *run.Run) bool { return r.Finished() || r.Deleting || r.StuckCancelling() }

// waits reports whether usher has yet to let the run create its tasks or its pod.
func waits(r *run.Run, assignment concurrency.Assignment) bool {
	return r.Held() || assignment.Missed && r.SpecStatus == run.StatusNone && !r.Cancelling()
}

func stateOf(r *run.Run, assignment concurrency.Assignment) state {
	switch {
	case hasEnded(r), r.UserPending():
		return absent
	case waits(r, assignment):
		return waiting
	case r.Unreleased() && !r.SpecStatus.Graceful():
		return absent
	case r.SpecStatus.Cancels(), r.Cancelling():
		return stopping
	default:
		return running
	}
}

// AffectsSchedule reports whether an update to a run can change a decision. Most of Tekton's cannot.
func AffectsSchedule(old, current *run.Run) bool {
	sameState := old.SpecStatus == current.SpecStatus && old.Outcome == current.Outcome && old.Deleting == current.Deleting &&
		old.HasStarted() == current.HasStarted() && old.Cancelling() == current.Cancelling() &&
		old.HasTasks == current.HasTasks && old.IsResolving() == current.IsResolving() &&
		old.CouldNotCancel() == current.CouldNotCancel()
	sameGroups := old.UID == current.UID && old.Parent == current.Parent && old.Resolved == current.Resolved && sameRuleInput(old, current)
	return !sameState || !sameGroups
}

// PodAffectsSchedule is AffectsSchedule for a pod. One that starts a step after its task has finished is abandoned.
func PodAffectsSchedule(old, current *workload.Pod) bool {
	return old.UID != current.UID || old.Owner != current.Owner || old.Pending != current.Pending || old.Node != current.Node ||
		!old.GraceEnds.Equal(current.GraceEnds) || !old.StepStarted.Equal(current.StepStarted)
}
