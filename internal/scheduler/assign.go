package scheduler

import (
	"slices"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
)

// assign finds the run's groups, unless nothing that they depend on has changed.
func (b *builder) assign(r *run.Run, state *runState, reading *reading) {
	cached := b.source.Definition(r)
	confirmed, whole := reading.confirms(r, cached)
	state.confirmed = state.confirmed || confirmed
	sameFacts := state.info != nil && state.definition == cached && !state.outdated && !b.reassign && whole == nil
	if sameFacts && state.info.Run == r {
		if state.stale {
			b.setInfo(state, r, state.info.Assignment)
		}
		return
	}
	isOmitted := cached != nil && cached.Omitted
	wasReadWhole := sameFacts && isOmitted && !state.lacksDefinition
	mayHaveMoved := wasReadWhole && r.Held() && AffectsSchedule(state.info.Run, r)
	if wasReadWhole && !mayHaveMoved {
		b.setInfo(state, r, state.info.Assignment) // The definition is no longer at hand.
		return
	}

	facts := concurrency.Facts{NamespaceLabels: b.namespace.Labels, Tekton: b.state.tekton, Definition: cached}
	switch {
	case isOmitted:
		facts.Definition = whole
	case concurrency.HasUnnamedPipeline(r):
		facts.Definition, facts.Unresolvable = state.fetch.definition, state.fetch.failed
	}
	var assignment concurrency.Assignment
	if b.holds(r) {
		assignment = concurrency.Assign(r, facts, b.out.Index)
	}
	sameRuleFacts := !isOmitted && !b.relabelled && state.evaluatedWith == facts.Definition
	state.definition, state.outdated, state.lacksDefinition = cached, false, isOmitted && whole == nil
	b.evaluate(r, state, assignment, facts, sameRuleFacts)
	if !isOmitted {
		state.evaluatedWith = facts.Definition
	}
	b.setInfo(state, r, assignment)
	// The capacity may have just been raised for this very run, and a cancel cannot be taken back.
	isOversized := slices.ContainsFunc(state.evaluated, func(d concurrency.Demand) bool { return d.Control.Acts() && d.Excess() != "" })
	state.doubtful = false
	if r.Held() && !b.cache.options.SourceIsLive {
		state.doubtful = isOversized || isDoubtful(r, facts, assignment, b.out.Index)
	}
}

func (b *builder) setInfo(state *runState, r *run.Run, assignment concurrency.Assignment) {
	info := NewRunInfo(r, assignment, state.demands(r)...)
	info.SetCreation(b.cache.creations.of(r.UID))
	info.setRecord(state.record)
	info.omitsStamp = state.write.wasRefused
	if slices.ContainsFunc(assignment.Memberships, func(m concurrency.Membership) bool { return m.Control.WaitsForQuota }) {
		info.quotaNeeds = quota.NeedsOf(r, b.state.tekton, b.state.defaultClass)
	}
	state.stale = false
	state.setInfo(info)
}

// holds is true of a namespace that is not known yet, so that a started run keeps its slots there.
func (b *builder) holds(r *run.Run) bool {
	return b.namespace.Labels == nil || b.cache.options.Holds(r.Kind, b.namespace.Labels, r.Labels)
}
