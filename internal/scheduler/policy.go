package scheduler

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/units"
)

const (
	// Unbounded is the MaxLength of a queue that has none.
	Unbounded = -1
	// NoLimit is the Limit of a control that does not count runs.
	NoLimit = 0
)

// Policy is the part of a control that says how each of its groups is scheduled.
type Policy struct {
	// ID is unique in the cluster.
	ID string
	// Since is the second in which this generation of the control took effect.
	Since time.Time
	// Deleted is true in the few seconds for which a deleted control still holds its runs.
	Deleted bool

	Strategy v1alpha1.Strategy
	Mode     v1alpha1.ControlMode
	// Limit is NoLimit in a control that has only a capacity or pauses.
	Limit int
	// Slots are the names of each group's slots, if they have any.
	Slots []string
	// SlotPerHolder is true under slotPer PipelineRun: the tickets of one Holder share a slot.
	SlotPerHolder bool
	// PausedSince is when the current one of the control's pauses began, or zero.
	PausedSince time.Time
	// Capacity has the slots first, unless there is NoLimit, and then the resources by name.
	Capacity []Capacity
	// SpansNamespaces is true under scope Cluster.
	SpansNamespaces bool

	HandoverTimeout *metav1.Duration

	// These are the queue's.
	Order         v1alpha1.QueueOrder
	MaxLength     int
	Timeout       time.Duration
	FairShare     *v1alpha1.FairShare
	ReserveAfter  time.Duration
	WaitsForQuota bool
	Lends         bool
}

// Capacity is how much of one resource each group has. A slot is a resource like any other.
type Capacity struct {
	// Name is empty for the slots, of which each run takes one.
	Name   string
	Amount units.Amount
}

// Need is a run's request for one of its control's resources.
type Need struct {
	// Resource is an index into the policy's Capacity.
	Resource int
	Amount   units.Amount
}

// Cancels reports whether the control has one of the cancel strategies.
func (p *Policy) Cancels() bool { return p.Strategy != v1alpha1.StrategyQueue }

// IsAudit reports whether the control only reports on runs, and holds none.
func (p *Policy) IsAudit() bool { return p.Mode == v1alpha1.ControlModeAudit }

// IsPaused reports whether the control holds new runs, and starts and cancels none.
func (p *Policy) IsPaused() bool { return p.Mode == v1alpha1.ControlModePaused }

// KeepsStrictOrder reports whether no run may pass one that is ranked above it.
func (p *Policy) KeepsStrictOrder() bool { return p.ReserveAfter == 0 }

// KeepsTurns reports whether a PipelineRun has a Turn in the groups that its tasks will join.
func (p *Policy) KeepsTurns() bool {
	return p.SlotPerHolder && p.KeepsStrictOrder() && p.Order != v1alpha1.OrderNewestFirst
}

// Weight returns the share's weight under fairShare, 1 by default.
func (p *Policy) Weight(share string) int {
	if p.FairShare == nil {
		return 1
	}
	return int(max(p.FairShare.Weights[share], 1))
}

// Exceeded returns the first need that would not fit even in an empty group.
func (p *Policy) Exceeded(needs []Need) (_ Need, found bool) {
	for _, need := range needs {
		if need.Amount > p.Capacity[need.Resource].Amount {
			return need, true
		}
	}
	return Need{}, false
}

// NeverFits reports whether the run is too large for the control, and not just short of a resource that is switched off with 0.
func (p *Policy) NeverFits(needs []Need) bool {
	_, isTooLarge := p.Exceeded(needs)
	return isTooLarge && !slices.ContainsFunc(needs, func(need Need) bool { return p.Capacity[need.Resource].Amount == 0 })
}
