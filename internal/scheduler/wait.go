package scheduler

import (
	"fmt"
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
)

// Wait is a run that stays held.
type Wait struct {
	*RunInfo

	// Blocker is the group that keeps it waiting, if one does.
	Blocker *Group

	follows bool
}

// Why says what the run waits for.
func (w Wait) Why() string {
	switch {
	case len(w.Undecided) > 0:
		return fmt.Sprintf("waiting for its Pipeline to be fetched, since %s depends on the Pipeline's name", w.Undecided[0])
	case w.Blocker == nil && w.follows:
		return "waiting for an older run's Pipeline to be fetched, since that run may be ahead in the same group"
	case w.Blocker == nil:
		return "has a slot, and is waiting for usher's controller to start it"
	case w.Blocker.Control.Deleted:
		return fmt.Sprintf("waiting a few seconds, in case %s was deleted only to be created again", w.Blocker.Control)
	case w.Blocker.Control.Mode == v1alpha1.ControlModePaused:
		return fmt.Sprintf("waiting while %s is paused", w.Blocker.Control)
	case w.Blocker.Control.Cancels():
		return fmt.Sprintf("waiting for an older run to stop in %s", w.Blocker)
	default:
		return fmt.Sprintf("waiting for a slot in %s, whose limit is %d", w.Blocker, w.Blocker.Control.Limit)
	}
}

func (c *cycle) waits() []Wait {
	waits := make([]Wait, 0, len(c.members))
	for _, m := range c.members {
		if m.state != waiting {
			continue
		}
		wait := Wait{RunInfo: m.RunInfo, follows: m.follows}
		i := slices.IndexFunc(m.groups, func(g *Group) bool { return g.Control.Mode == v1alpha1.ControlModePaused })
		if i < 0 {
			i = slices.IndexFunc(m.groups, func(g *Group) bool { return !c.fits(g, m) })
		}
		if i < 0 {
			// Whoever sees only one namespace cannot see that such a group is full.
			i = slices.IndexFunc(m.groups, func(g *Group) bool { return g.Control.SpansNamespaces })
		}
		if i >= 0 {
			wait.Blocker = m.groups[i]
		}
		waits = append(waits, wait)
	}
	return waits
}
