package intake

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
)

// An edit of a waiting run, or of its Pipeline, does not raise its priority under a rule. From then on only an edit of the rule can.

// ranks has the priorities that rules have last given a waiting run.
type ranks struct {
	last []rank
	// revision is that of the run's definition, when it was last known.
	revision string
}

type rank struct {
	control, rule string
	priority      int64
	// isEdited is true if the run or its definition has been edited since.
	isEdited bool
}

func (r *ranks) observe(isRunEdited bool, found definition.Result) {
	isEdited := isRunEdited
	if found.State == definition.Known {
		isEdited, r.revision = isEdited || found.Revision != r.revision, found.Revision
	}
	for i := range r.last {
		r.last[i].isEdited = r.last[i].isEdited || isEdited
	}
}

// limitPriority takes each new answer, and gives the run a Ceiling if an edit has raised its priority.
func (s *runState) limitPriority(answer concurrency.Demand, isEditedSince bool) {
	c := answer.Control
	if c.PriorityRule() == "" {
		return
	}
	now := rank{control: c.ShortName(), rule: c.PriorityRule(), priority: answer.Priority, isEdited: isEditedSince}
	i := slices.IndexFunc(s.ranks.last, func(before rank) bool { return before.control == now.control })
	if i < 0 {
		s.ranks.last = append(s.ranks.last, now)
		return
	}
	before := s.ranks.last[i]
	if before.isEdited && before.rule == now.rule && now.priority > before.priority && s.ceilingUnder(c) == nil {
		s.record.Ceilings = assume.With(s.record.Ceilings, c.ID, &assume.Ceiling{Priority: before.priority, Rule: hashOfRule(c)})
	}
	s.ranks.last[i] = now
}

// ceilingUnder is nil unless the run has one under the control's current rule.
func (s *runState) ceilingUnder(c *concurrency.Control) *assume.Ceiling {
	if ceiling := s.record.Ceilings[c.ID]; ceiling != nil && ceiling.Rule == hashOfRule(c) {
		return ceiling
	}
	return nil
}

func hashOfRule(c *concurrency.Control) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(c.PriorityRule())))
}
