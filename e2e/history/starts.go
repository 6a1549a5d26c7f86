package history

import (
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

func (c *checker) checkStart(old, r *run.Run) {
	if c.isMissed(r) && !slices.Contains(c.Strict, r.Namespace) {
		return // It starts when it passes its gate.
	}
	held := old != nil && c.isHeld(old)
	if old != nil && old.UserPending() && r.Released() {
		c.report(UsersDecide, "usher started %s, which its creator had made Pending", r.Key())
	}
	// A bypass may go past any limit, and so may a run that an ordinary namespace let in unseen.
	slippedIn := !held && !slices.Contains(c.Strict, r.Namespace)
	if r.Annotations[v1alpha1.AnnotationReleasedBy] != "" || slippedIn {
		return
	}
	if held {
		c.checkOrder(r)
		c.checkName(r)
	}
	for _, all := range c.controls {
		editions := c.recent(all)
		isExempt := slices.ContainsFunc(editions, func(e edition) bool { return e.groupOf(r) == "" })
		hadRoom := held && !isExempt && slices.ContainsFunc(editions, func(e edition) bool { return c.hasRoom(e, r) })
		if isExempt || hadRoom {
			continue
		}
		if latest := editions[len(editions)-1]; held {
			c.report(WithinLimit, "%s started in %s (limit %d, paused %t) beside %v",
				r.Key(), latest.groupOf(r), latest.limit(), latest.paused(), names(c.rivals(latest, r)))
		} else {
			c.report(WithinLimit, "%s was not held for %s in a strict namespace", r.Key(), latest.groupOf(r))
		}
	}
}

// isMissed is true of a run that usher has not seen, and whose tasks a Queue control may be keeping back.
func (c *checker) isMissed(r *run.Run) bool {
	if !r.IsBeforeGate() || r.SpecStatus != run.StatusNone || r.Released() || r.GateIsClosed() {
		return false
	}
	for _, all := range c.controls {
		if slices.ContainsFunc(c.recent(all), func(e edition) bool { return e.queues(r) }) {
			return true
		}
	}
	return false
}

func (e edition) queues(r *run.Run) bool {
	return e.groupOf(r) != "" && e.Spec.Strategy == v1alpha1.StrategyQueue && !e.deleted
}

func (c *checker) isHeld(r *run.Run) bool { return r.Held() || c.isMissed(r) }

// checkGate looks at the parent of a new child.
func (c *checker) checkGate(parent, child *run.Run) {
	isQueued := slices.ContainsFunc(c.steadyEditions(parent), func(e edition) bool { return e.queues(parent) })
	if c.isMissed(parent) && isQueued {
		c.report(WithinLimit, "%s has the task %s, and usher has not let it through its gate", parent.Key(), child.Name)
	}
}

func (c *checker) hasRoom(e edition, r *run.Run) bool {
	rivals := c.rivals(e, r)
	// A new leader cannot know what a deleted run held.
	counted := slices.DeleteFunc(slices.Clone(rivals), func(other *run.Run) bool { return c.runs[other.UID] == nil })
	if c.hasSection(e, r) {
		return true
	}
	return !e.paused() && !e.pausesAt(c.event.At) && e.slotsOf(append(rivals, r)) <= e.limit() && e.holds(append(counted, r)...)
}

func names(runs []*run.Run) (names []string) {
	for _, r := range runs {
		names = append(names, r.Name)
	}
	slices.Sort(names)
	return names
}

// rivals are the other runs that usher must know to have a slot in the run's group.
func (c *checker) rivals(e edition, r *run.Run) (rivals []*run.Run) {
	for uid, other := range c.occupants(e.groupOf, e.groupOf(r), c.event.At) {
		if uid != r.UID && (other.Released() || c.event.At.Sub(c.arrived[uid].At) > c.Lag) {
			rivals = append(rivals, other)
		}
	}
	return rivals
}
