package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

func sameRuleInput(a, b *run.Run) bool {
	return maps.Equal(a.Labels, b.Labels) && sameAnnotations(a.Annotations, b.Annotations) &&
		slices.Equal(a.Params, b.Params) && slices.Equal(a.Defaults, b.Defaults)
}

// sameAnnotations overlooks the waiting line, so that writing it causes no pass and evaluates no rule.
func sameAnnotations(a, b map[string]string) bool {
	isIn := func(part, whole map[string]string) bool {
		for key, value := range part {
			if other, found := whole[key]; key != v1alpha1.AnnotationWaiting && (!found || other != value) {
				return false
			}
		}
		return true
	}
	return isIn(a, b) && isIn(b, a)
}

func demandUnder(demands []concurrency.Demand, c *concurrency.Control) *concurrency.Demand {
	for i := range demands {
		if demands[i].Control == c {
			return &demands[i]
		}
	}
	return nil
}

func (b *builder) addProblems(r *run.Run, demand concurrency.Demand) {
	// What a released run asks for was settled when it started.
	isSettled := r.Released() && stampedRecord(r).under(demand.Control).Holds != nil
	if isSettled || r.UserPending() {
		return
	}
	for _, message := range demand.RuleFailures {
		b.out.problems = append(b.out.problems, Problem{Run: r, Kind: RuleFailed, Message: message})
	}
	for _, message := range demand.BadRequests {
		b.out.problems = append(b.out.problems, Problem{Run: r, Kind: InvalidRequest, Message: message})
	}
}

// demands are the evaluated ones, as the run's record corrects them. A started run that has no Holding yet gets one.
func (s *runState) demands(r *run.Run, assignment concurrency.Assignment) []concurrency.Demand {
	demands := make([]concurrency.Demand, len(s.evaluations))
	for i, e := range s.evaluations {
		demands[i] = e.demand
		d, standing := &demands[i], s.record.under(demands[i].Control)
		if ceiling := standing.Ceiling; ceiling != nil && ceiling.Rule == hashOfRule(d.Control) {
			d.Priority = min(d.Priority, ceiling.Priority)
		}
		holds := s.holdsUnder(r, r.SpecStatus.Pending() || waits(r, assignment), e)
		if holds != standing.Holds {
			standing.Holds = holds
			s.record = s.record.with(d.Control, standing)
		}
		if holds != nil {
			holds.apply(d)
		}
	}
	return demands
}

// holdsUnder is nil for a run that has not started.
func (s *runState) holdsUnder(r *run.Run, isWaiting bool, e *evaluation) *Holding {
	d := e.demand
	known := s.record.under(d.Control).Holds
	switch {
	case isWaiting && s.write.mayHaveStarted():
		return known
	case isWaiting:
		return nil
	}
	known = cmp.Or(known, stampedRecord(r).under(d.Control).Holds)
	capacityCameLater := known != nil && known.Requests == nil && len(d.Control.Resources()) > 0
	// Until Tekton has the run's Pipeline, that may still add to what the run asks for.
	isComplete := (r.Resolved || r.Ref == nil) && e.asked == nil
	isKnown := known != nil && !capacityCameLater
	if isKnown || !isComplete {
		return known
	}
	return holding(d)
}

func (h *Holding) apply(d *concurrency.Demand) {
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
		if holds := s.record.under(c).Holds; holds != nil {
			holds.apply(&d)
		}
		demands = append(demands, d)
	}
	return demands
}
