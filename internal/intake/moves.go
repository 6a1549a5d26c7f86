package intake

import (
	"cmp"

	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// An edit of a control can move a run to another group. It takes a slot there, but only the group that it arrived in can cancel it.

// noteMoves records a held run's group labels that its start is going to replace.
func (s *runState) noteMoves(r *run.Run, assignment concurrency.Assignment) {
	if !r.Held() {
		return
	}
	for _, membership := range assignment.Memberships {
		c := membership.Control
		if stamp := r.Labels[c.Label()]; stamp != "" && stamp != membership.Hash && !c.IsUnchangedSince(r.Arrived()) {
			s.record.ArrivedIn = assume.With(s.record.ArrivedIn, c.ID, cmp.Or(s.record.ArrivedIn[c.ID], stamp))
		}
	}
}

// arrivedIn reports whether the run had this group when it arrived.
func (p *RunInfo) arrivedIn(membership concurrency.Membership) bool {
	c := membership.Control
	if c.IsUnchangedSince(p.Arrival.At) {
		return true // If its label says otherwise, its user has moved it.
	}
	if hash := cmp.Or(p.record.ArrivedIn[c.ID], p.Run.Labels[c.Label()]); hash != "" {
		return hash == membership.Hash
	}
	return !membership.LacksAKey() // It arrived before the control selected it.
}
