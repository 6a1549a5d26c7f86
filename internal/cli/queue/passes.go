package queue

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/waiting"
)

// Passed is what some runs go past in one group, when they are released or put first.
type Passed struct {
	*waiting.Group

	// IsSkipped is false where they still wait for a slot.
	IsSkipped bool
	// Older are the runs that arrived before the last of them, and will start after it. Each is a root or has none.
	// Those that have started are waiting with a task, or keeping their turns.
	Older []*run.Run
}

// PassedBy lists the groups that the runs or their tasks wait in. skips says which controls they will not wait for.
func (s *Queues) PassedBy(runs []*run.Run, skips func(*concurrency.Control) bool) (all []Passed) {
	chosen := sets.New[types.UID]()
	for _, r := range runs {
		chosen.Insert(r.UID)
	}
	for _, g := range s.Groups {
		var own, others []*run.Run
		for _, info := range slices.Concat(g.Waiting, g.Expected) {
			ranked, line := s.rankedAs(info, g), s.Lineage(info.Run)
			if slices.ContainsFunc(line, func(r *run.Run) bool { return chosen.Has(r.UID) }) {
				own = append(own, ranked)
			} else if s.isShown(info) && !slices.Contains(others, ranked) {
				others = append(others, ranked)
			}
		}
		if len(own) == 0 || g.Control.IsAudit() {
			continue
		}
		last := slices.MaxFunc(own, func(a, b *run.Run) int { return a.Arrived().Compare(b.Arrived()) })
		older := slices.DeleteFunc(oldestFirst(others), func(r *run.Run) bool { return !r.Arrived().Before(last.Arrived()) })
		all = append(all, Passed{Group: g, IsSkipped: skips(g.Control), Older: older})
	}
	return all
}

// rankedAs returns the run whose age counts in the group.
func (s *Queues) rankedAs(info *intake.RunInfo, g *waiting.Group) *run.Run {
	if line := s.Lineage(info.Run); g.Control.SlotPerHolder {
		return line[len(line)-1]
	}
	return info.Run
}
