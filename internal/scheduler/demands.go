package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/concurrency/rule"
	"github.com/tekton-usher/usher/internal/run"
)

// ruleBudget is what one namespace's rules may cost in one pass. Past it, that namespace's
// held runs wait for the next pass, so that a costly rule over many runs delays no neighbour for long.
const ruleBudget = 2 * rule.CostLimit

// evaluate brings state.evaluated up to date. A rule is evaluated again only if it, the run or the facts have changed.
func (b *builder) evaluate(r *run.Run, state *runState, assignment concurrency.Assignment, facts concurrency.Facts, sameFacts bool) {
	previous := state.evaluated
	wasEdited := state.info != nil && !sameRuleInput(state.info.Run, r)
	state.evaluated = nil
	for _, membership := range slices.Concat(assignment.Memberships, assignment.Kept) {
		c := membership.Control
		if c.TreatsRunsAlike() || demandUnder(state.evaluated, c) != nil {
			continue
		}
		old := demandUnder(previous, c)
		switch {
		case old != nil && sameFacts && !wasEdited:
			state.evaluated = append(state.evaluated, *old)
		case !wasEdited && b.isPastBudgetFor(r, c):
			state.outdated, b.isBehindOnRules = true, true
		default:
			demand := b.evaluateUnder(c, r, facts)
			// What a run at its gate gets from its Pipeline is no edit.
			if wasEdited && r.Held() && c.PriorityRule() != "" && state.info.Run.Resolved == r.Resolved {
				state.limitPriority(demand, b.evaluateUnder(c, state.info.Run, facts))
			}
			if !assignment.AwaitsDefinition {
				b.addProblems(r, demand)
			}
			state.evaluated = append(state.evaluated, demand)
		}
	}
}

// isPastBudgetFor is never true of a started run that other namespaces' runs must reckon with.
func (b *builder) isPastBudgetFor(r *run.Run, c *concurrency.Control) bool {
	countsForOthers := c.SpansNamespaces && !r.Held()
	return b.ruleCost > ruleBudget && c.HasRules() && !countsForOthers && !b.cache.options.SourceIsLive
}

func (b *builder) evaluateUnder(c *concurrency.Control, r *run.Run, facts concurrency.Facts) concurrency.Demand {
	demand := c.Evaluate(r, facts)
	b.ruleCost += demand.Cost
	return demand
}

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

// limitPriority keeps an edit of the run from raising its priority. From then on only an edit of the rule can.
func (s *runState) limitPriority(edited, before concurrency.Demand) {
	c, standing := edited.Control, s.record.under(edited.Control)
	hasCeiling := standing.Ceiling != nil && standing.Ceiling.Rule == hashOfRule(c)
	if edited.Priority > before.Priority && !hasCeiling {
		standing.Ceiling = &Ceiling{Priority: before.Priority, Rule: hashOfRule(c)}
		s.record = s.record.with(c, standing)
	}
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
	demands := slices.Clone(s.evaluated)
	for i := range demands {
		d, standing := &demands[i], s.record.under(demands[i].Control)
		if ceiling := standing.Ceiling; ceiling != nil && ceiling.Rule == hashOfRule(d.Control) {
			d.Priority = min(d.Priority, ceiling.Priority)
		}
		holds := s.holdsUnder(r, r.SpecStatus.Pending() || waits(r, assignment), *d)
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
func (s *runState) holdsUnder(r *run.Run, isWaiting bool, d concurrency.Demand) *Holding {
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
	isComplete := r.Resolved || r.Ref == nil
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

func (b *builder) postponeIfBehindOnRules(runs []*RunInfo) {
	if !b.isBehindOnRules {
		return
	}
	b.wakeAt(b.out.Now.Add(time.Millisecond))
	for _, info := range runs {
		if info.shown == waiting {
			b.out.Backoff.Insert(info.Run.UID)
		}
	}
}
