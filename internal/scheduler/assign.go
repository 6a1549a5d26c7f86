package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
)

// assign finds the run's groups, unless nothing that they depend on has changed.
func (b *builder) assign(r *run.Run, state *runState, reading *reading) {
	found := b.source.Definition(r)
	state.confirmed = reading.confirms(r, found) || state.confirmed
	// A large definition is not kept, and is read again only if the run has to be assigned again.
	isPutAway := found.State == definition.Loading && state.definitionState == definition.Known
	sameDefinition := found.Revision == state.definitionRevision && (found.State == state.definitionState || isPutAway)
	sameFacts := state.info != nil && sameDefinition && !b.reassign
	if sameFacts && (state.info.Run == r || !AffectsSchedule(state.info.Run, r)) {
		if state.stale || state.info.Run != r || state.info.isStalled != b.isStalled(r, state.info.Assignment) {
			b.setInfo(state, r, state.info.Assignment)
		}
		return
	}

	facts := concurrency.Facts{
		NamespaceLabels: b.namespace.Labels, Tekton: b.state.tekton, Definition: found, GatesMissedRuns: b.gatesMissedRuns,
	}
	var assignment concurrency.Assignment
	if b.holds(r) {
		assignment = concurrency.Assign(r, facts, b.out.Index)
	}
	if assignment.AwaitsDefinition && b.cache.options.TrustsStamps {
		assignment = assignment.ByStamps(r)
	}
	sameRuleFacts := !b.relabelled && sameDefinition && !isPutAway
	state.definitionState, state.definitionRevision = found.State, found.Revision
	b.evaluate(r, state, assignment, facts, sameRuleFacts)
	state.note.labels = concurrency.LateLabels(r, assignment, facts)
	state.doubtful = waits(r, assignment) && !b.cache.options.SourceIsLive && isDoubtful(r, facts, assignment, b.out.Index)
	b.setInfo(state, r, assignment)
}

func (b *builder) setInfo(state *runState, r *run.Run, assignment concurrency.Assignment) {
	b.acceptAnswers(r, state, assignment)
	info := NewRunInfo(r, assignment, state.demands(r, assignment)...)
	state.setUnranked(info)
	info.SetCreation(b.cache.creations.of(r.UID))
	info.setRecord(state.record)
	info.omitsStamp = state.write.wasRefused
	// A run at its gate has its claims and assistants already.
	if !info.isAtGate() && slices.ContainsFunc(assignment.Memberships, func(m concurrency.Membership) bool { return m.Control.WaitsForQuota }) {
		info.quotaNeeds = quota.NeedsOf(r, b.state.tekton, b.state.defaultClass)
	}
	previous := cmp.Or(state.info, &RunInfo{})
	b.setFetch(info, previous, state.definitionState)
	info.setFit(previous)
	if previous.shown == running && info.isAtGate() {
		state.graceUntil = b.out.Now.Add(gateGrace)
	}
	state.stale = false
	state.setInfo(info)
}

// setFetch notes when this leader saw the run begin and cease to wait for a fetch.
func (b *builder) setFetch(info, previous *RunInfo, found definition.State) {
	info.isStalled = b.isStalled(info.Run, info.Assignment)
	info.fetchHasFailed = info.AwaitsDefinition && found == definition.Failed && info.Run.SpecStatus.Pending()
	info.fetchingSince, info.fetchedAt = time.Time{}, previous.fetchedAt
	switch {
	case info.isFetching():
		info.fetchingSince = cmp.Or(previous.fetchingSince, b.out.Now)
	case previous.isFetching():
		info.fetchedAt = b.out.Now
	}
}

// holds is true of a namespace that is not known yet, so that a started run keeps its slots there.
func (b *builder) holds(r *run.Run) bool {
	return b.namespace.Labels == nil || b.cache.options.Holds(r.Kind, b.namespace.Labels, r.Labels)
}
