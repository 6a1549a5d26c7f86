package intake

import (
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/times"
)

// A rule may take a second, so no view waits for one. It asks for an Evaluation, and a later view has the answer.
// Until then the run is unranked: it does not start, and for a while nor does any run that it might have to go before.

const (
	// rulePatience is how long runs wait for another's rules. A new leader, or an edit of a rule, asks for thousands at once.
	rulePatience = 30 * time.Second
	// neighboursRulePatience is that for other namespaces, where it is the run or its Pipeline that is new. A tenant can repeat those.
	neighboursRulePatience = time.Second
)

// Evaluation asks for Control.Evaluate. It must end in RecordEvaluation.
type Evaluation struct {
	Control *concurrency.Control
	Run     *run.Run
	// Facts lack the outline, unless it is known from an earlier answer.
	Facts concurrency.Facts
	Fetch Fetch

	state *evaluation
}

// evaluation is what is remembered of a run's demand under one control.
type evaluation struct {
	assume.Attempt

	// demand is the latest, before the run's record corrects it. Until isRanked, it asks only for a slot.
	demand   concurrency.Demand
	isRanked bool
	// asked is nil unless an answer is awaited, and answer is nil unless one has come since the last view.
	asked  *Evaluation
	answer *concurrency.Demand
	// afterEdit is to be asked for next. The first answer is for the run as it was first seen, so that an edit cannot raise its priority.
	afterEdit *Evaluation
	ruleWait
	// sizing is nil unless the control Measures.
	sizing *sizing
}

// ruleWait says how other runs wait for an unranked one.
type ruleWait struct {
	// askedAt is when the run was last found unranked. Other namespaces wait for it until awaitedUntil.
	askedAt, awaitedUntil time.Time
	// isAwaitedByAll is false if other answers were awaited then. Or a steady stream of runs would hold up every queue.
	isAwaitedByAll bool
}

// evaluate brings state.evaluations up to date. A rule is evaluated again only if it, the run or the facts have changed.
func (b *builder) evaluate(r *run.Run, state *runState, assignment concurrency.Assignment, facts concurrency.Facts, sameFacts bool) {
	wasEdited := state.info != nil && !sameRuleInput(state.info.Run, r)
	// What a run at its gate gets from its Pipeline is no edit.
	state.ranks.observe(wasEdited && state.info.Run.Resolved == r.Resolved, facts.Definition)
	previous := state.evaluations
	state.evaluations = nil
	for _, membership := range slices.Concat(assignment.Memberships, assignment.Kept) {
		c := membership.Control
		isUnderIt := func(e *evaluation) bool { return e.demand.Control == c }
		if c.TreatsRunsAlike() && !c.Measures(facts) || slices.ContainsFunc(state.evaluations, isUnderIt) {
			continue
		}
		i := slices.IndexFunc(previous, isUnderIt)
		e := &evaluation{}
		if i >= 0 {
			e = previous[i]
		}
		state.evaluations = append(state.evaluations, e)
		switch asked := (&Evaluation{Control: c, Run: r, Facts: facts, state: e}); {
		case i >= 0 && sameFacts && !wasEdited:
		case e.asked != nil && !e.isRanked && sameFacts:
			e.afterEdit = asked
		default:
			// After an edit of the run the last answer stands until the next, as if the watch had not shown the edit yet.
			e.isRanked = e.isRanked && sameFacts && !state.info.Run.UserPending()
			b.ask(asked)
		}
	}
}

func (b *builder) ask(asked *Evaluation) {
	c, r, e, now := asked.Control, asked.Run, asked.state, b.now
	e.sizing = e.sizing.forNext(asked)
	if !c.NeedsOutline(asked.Facts) && (!c.HasRules() || b.options.SourceIsLive) {
		e.answer = new(c.Evaluate(r, asked.Facts))
		e.demand.Control = c
		return
	}
	if !e.isRanked && e.asked == nil {
		e.askedAt, e.awaitedUntil, e.isAwaitedByAll = now, now.Add(neighboursRulePatience), !b.awaitedAnswers
		isOlderThanRuleOrLeader := r.Created.Before(times.Latest(b.firstView, c.Since.Add(time.Second)))
		if e.demand.Control == nil && isOlderThanRuleOrLeader {
			e.awaitedUntil = now.Add(rulePatience)
		}
		e.demand = concurrency.Demand{Control: c, Needs: c.NeedsFor(nil), Share: c.ShareOf(r.Labels, r.Namespace, asked.Facts)}
	}
	e.asked, e.answer, e.afterEdit = asked, nil, nil
}

func (b *builder) addEvaluations(state *runState) {
	for _, e := range state.evaluations {
		b.state.awaitsAnswers = b.state.awaitsAnswers || e.asked != nil
		b.addEvaluation(e)
	}
	if slices.ContainsFunc(state.evaluations, func(e *evaluation) bool { return e.sizing != nil }) {
		b.measured = append(b.measured, state)
	}
}

func (b *builder) addEvaluation(e *evaluation) {
	switch {
	case e.asked == nil:
	case e.IsDue(b.now):
		e.giveUpIfLate(b.now)
		b.out.Evaluations = append(b.out.Evaluations, e.asked)
	default:
		b.wakeAt(e.RetryAt)
	}
}

// RecordEvaluation notes the answer to an Evaluation, or with nil that it must be asked for again.
func (in *Intake) RecordEvaluation(asked *Evaluation, answer *concurrency.Demand, outline *peak.Outline, now time.Time) {
	in.mu.Lock()
	defer in.mu.Unlock()
	e := asked.state
	if answer == nil {
		e.Fail(now)
		return
	}
	e.Attempt = assume.Attempt{}
	if e.asked == asked {
		e.answer, in.edit(asked.Run.Namespace, asked.Run.UID).isStale = answer, true
		if e.sizing != nil {
			e.sizing.accept(outline, asked.Run, now)
		}
	}
}

func (b *builder) acceptAnswers(r *run.Run, state *runState, assignment concurrency.Assignment) {
	for _, e := range state.evaluations {
		if e.answer == nil {
			continue
		}
		e.demand, e.isRanked = *e.answer, true
		e.asked, e.answer, e.afterEdit = e.afterEdit, nil, nil
		if assignment.AwaitsDefinition {
			continue
		}
		b.addMistakes(r, e.demand)
		if r.Held() && !assignment.LacksDefinition {
			state.limitPriority(e.demand, e.asked != nil)
		}
	}
}

// setUnranked leaves out the rules of a started run that do not bear on what it holds.
func (s *runState) setUnranked(info *RunInfo) {
	for _, e := range s.evaluations {
		c := e.demand.Control
		info.rules.askedAt = times.Latest(info.rules.askedAt, e.askedAt)
		holds := s.record.Holds[c.ID]
		isSettled := !info.IsHeld() && !c.IsAudit() && (len(c.Resources()) == 0 || holds != nil && holds.Requests != nil)
		if !e.isRanked && !isSettled {
			info.unranked, info.rules.awaitedUntil = append(info.unranked, c), times.Latest(info.rules.awaitedUntil, e.awaitedUntil)
			info.rules.isAwaitedByAll = info.rules.isAwaitedByAll || e.isAwaitedByAll
		}
	}
}

// isUnranked leaves out the controls in Audit mode, which delay no run.
func (p *RunInfo) isUnranked() bool {
	return slices.ContainsFunc(p.unranked, func(c *concurrency.Control) bool { return !c.IsAudit() })
}

// rankingUnder says how the other runs of a control's group wait for this one's rules. It is nil if they do not.
func (p *RunInfo) rankingUnder(c *concurrency.Control, isWaiting bool) *scheduler.Ranking {
	// In its own namespace a run also keeps its turn while another control's rule is out.
	keepsItsTurn := isWaiting && !c.SpansNamespaces && !c.IsAudit() && p.isUnranked()
	if !slices.Contains(p.unranked, c) && !keepsItsTurn {
		return nil
	}
	ranking := &scheduler.Ranking{Until: p.rules.askedAt.Add(rulePatience), HoldsUpAll: !isWaiting || p.rules.isAwaitedByAll}
	if c.SpansNamespaces && isWaiting {
		ranking.Until = p.rules.awaitedUntil
	}
	return ranking
}
