package scheduler

import (
	"slices"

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
	before, standing := s.ranks.last[i], s.record.under(c)
	hasCeiling := standing.Ceiling != nil && standing.Ceiling.Rule == hashOfRule(c)
	if before.isEdited && before.rule == now.rule && now.priority > before.priority && !hasCeiling {
		standing.Ceiling = &Ceiling{Priority: before.priority, Rule: hashOfRule(c)}
		s.record = s.record.with(c, standing)
	}
	s.ranks.last[i] = now
}
