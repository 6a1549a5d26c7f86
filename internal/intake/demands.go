package intake

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/units"
)

// demands are the evaluated ones, as the run's record corrects them. A started run that has no Holding yet gets one.
func (s *runState) demands(r *run.Run, assignment concurrency.Assignment) []concurrency.Demand {
	demands := make([]concurrency.Demand, len(s.evaluations))
	for i, e := range s.evaluations {
		demands[i] = e.demand
		d := &demands[i]
		if ceiling := s.ceilingUnder(d.Control); ceiling != nil {
			d.Priority = min(d.Priority, ceiling.Priority)
		}
		holds := s.holdsUnder(r, r.SpecStatus.Pending() || waits(r, assignment), e)
		if holds != s.record.Holds[d.Control.ID] {
			s.record.Holds = assume.With(s.record.Holds, d.Control.ID, holds)
		}
		if holds != nil {
			applyHolding(holds, d)
			// This is not recorded. A new leader counts the whole of a holding, until it has measured the run again.
			*d = d.AfterGivingBack()
		}
	}
	return demands
}

// holdsUnder is nil for a run that has not started.
func (s *runState) holdsUnder(r *run.Run, isWaiting bool, e *evaluation) *assume.Holding {
	d := e.demand
	known := s.record.Holds[d.Control.ID]
	switch {
	case isWaiting && s.writes.MayHaveStarted:
		return known
	case isWaiting:
		return nil
	}
	known = cmp.Or(known, assume.StoredOn(r).Holds[d.Control.ID])
	capacityCameLater := known != nil && known.Requests == nil && len(d.Control.Resources()) > 0
	// Until Tekton has the run's Pipeline, that may still add to what the run asks for.
	isComplete := (r.Resolved || r.Ref == nil) && e.asked == nil
	tasksCameLater := known != nil && known.IsPartial && d.Measured != nil && !d.Measured.IsPartial
	isKnown := known != nil && !capacityCameLater && !tasksCameLater
	if isKnown || !isComplete {
		return known
	}
	return holding(d)
}

// holding is nil under a control for which it is enough to know that the run has a slot.
func holding(d concurrency.Demand) *assume.Holding {
	c := d.Control
	sharesByRunLabel := c.FairShare != nil && c.FairShare.Label != ""
	if len(c.Resources()) == 0 && !sharesByRunLabel {
		return nil
	}
	h := &assume.Holding{RuleFailed: len(d.RuleFailures) > 0, IsPartial: d.Measured != nil && d.Measured.IsPartial}
	if len(c.Resources()) > 0 {
		h.Requests = map[string]units.Amount{}
		maps.Copy(h.Requests, d.Requests)
	}
	if sharesByRunLabel {
		h.Share = d.Share
	}
	return h
}

func applyHolding(h *assume.Holding, d *concurrency.Demand) {
	if h.Requests != nil {
		d.Requests, d.Needs = h.Requests, d.Control.NeedsFor(h.Requests)
	}
	if d.Control.FairShare != nil {
		d.Share = cmp.Or(h.Share, d.Share)
	}
	d.RuleFailures, d.BadRequests = nil, nil
	if h.RuleFailed {
		d.RuleFailures = []string{"a rule of " + d.Control.String() + " failed when this run started"}
	}
}

// rememberedDemands are for a deleted run, whose annotations are gone.
func (s *runState) rememberedDemands(assignment concurrency.Assignment, tombstone *run.Run, facts concurrency.Facts) []concurrency.Demand {
	var demands []concurrency.Demand
	for _, membership := range slices.Concat(assignment.Memberships, assignment.Kept) {
		c := membership.Control
		d := concurrency.Demand{Control: c, Needs: c.NeedsFor(nil), Share: c.ShareOf(tombstone.Labels, tombstone.Namespace, facts)}
		if holds := s.record.Holds[c.ID]; holds != nil {
			applyHolding(holds, &d)
		}
		demands = append(demands, d)
	}
	return demands
}
