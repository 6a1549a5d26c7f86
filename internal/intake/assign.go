package intake

import (
	"cmp"
	"slices"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// assign finds the run's groups, unless nothing that they depend on has changed.
func (b *builder) assign(r *run.Run, state *runState, above []concurrency.Membership) {
	found, known := b.source.Definition(r), state.definition
	state.doubt.isConfirmed = b.reading.confirms(r, found) || state.doubt.isConfirmed
	// A large definition is not kept, and is read again only if the run has to be assigned again.
	isPutAway := found.State == definition.Loading && known.State == definition.Known
	sameDefinition := found.Revision == known.Revision && (found.State == known.State || isPutAway)
	sameFacts := state.info != nil && sameDefinition && !b.reassigns && slices.EqualFunc(state.above, above, sameGroup)
	if sameFacts && (state.info.Run == r || !AffectsSchedule(state.info.Run, r)) {
		if state.isStale || state.info.Run != r || state.info.isStalled != b.isStalled(r, state.info.Assignment) {
			b.setInfo(state, r, state.info.Assignment)
		}
		return
	}

	facts := b.facts()
	facts.Definition, facts.GatesMissedRuns, facts.Above, state.above = found, b.gatesMissedRuns(), above, above
	var assignment concurrency.Assignment
	if b.holds(r) {
		assignment = concurrency.Assign(r, facts, b.partition.Index)
	}
	if assignment.AwaitsDefinition && b.options.TrustsStamps {
		assignment = assignment.ByStamps(r)
	}
	sameRuleFacts := !b.hasNewFacts && sameDefinition && !isPutAway
	state.definition = definition.Result{State: found.State, Revision: found.Revision}
	b.evaluate(r, state, assignment, facts, sameRuleFacts)
	state.note.labels = concurrency.LateLabels(r, assignment, facts)
	state.doubt.isRaised = waits(r, assignment) && !b.options.SourceIsLive && isDoubtful(r, facts, assignment, b.partition.Index)
	b.setInfo(state, r, assignment)
}

func (b *builder) setInfo(state *runState, r *run.Run, assignment concurrency.Assignment) {
	b.acceptAnswers(r, state, assignment)
	state.noteMoves(r, assignment)
	info, previous := newRunInfo(r, assignment, state.demands(r, assignment)), cmp.Or(state.info, &RunInfo{})
	info.record, info.wasRefused, info.givesWay = state.record, state.writes.WasRefused, state.writes.GivesWay
	state.setUnranked(info)
	b.creations.of(r.UID).refine(&info.Arrival)
	if slices.ContainsFunc(assignment.Memberships, func(m concurrency.Membership) bool { return m.Control.WaitsForQuota }) {
		info.quotaNeeds = QuotaNeedsOf(r, info.largestPod(), b.state.settings.tekton, b.defaultClass)
	}
	b.setFetch(info, previous)
	info.setFit(previous)
	if previous.shown == scheduler.Running && info.isAtGate() {
		state.grace.Begin(b.now)
	}
	state.info, state.ticket, state.isStale = info, nil, false
	state.note.record = info.recordToStore()
}

// setFetch notes when this leader saw the run begin and cease to wait for a fetch.
func (b *builder) setFetch(info, previous *RunInfo) {
	info.isStalled, info.fetchedAt = b.isStalled(info.Run, info.Assignment), previous.fetchedAt
	switch {
	case info.isFetching():
		info.fetchingSince = cmp.Or(previous.fetchingSince, b.now)
	case previous.isFetching():
		info.fetchedAt = b.now
	}
}

// fit is what a leader has seen of a run's size. It is zero until the run has been looked at.
type fit uint8

const (
	// neverFitted means that the run has been too large ever since it arrived.
	neverFitted fit = iota + 1
	// mayFit means that it has fitted, or that it arrived under a capacity which is no longer known or was 0.
	mayFit
)

func (p *RunInfo) setFit(previous *RunInfo) {
	if p.fit = previous.fit; p.fit == mayFit || p.AwaitsDefinition || len(p.unranked) > 0 {
		return
	}
	p.fit = mayFit
	if slices.ContainsFunc(p.demands, func(d concurrency.Demand) bool {
		cameUnderIt := previous.fit == neverFitted || !p.Arrival.At.Before(d.Control.Since)
		return !d.Control.IsAudit() && d.Control.NeverFits(d.Needs) && cameUnderIt
	}) {
		p.fit = neverFitted
	}
}
