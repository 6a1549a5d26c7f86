package scheduler

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Slots are counted, and then named. Each started run counts at least as much as the name that it has,
// so a run that has room finds a free name. Only one that someone has released past the control may get none.

// nameSlots gives a run that starts now its names, and keeps them in its record in case the release has to be sent again.
func (c *cycle) nameSlots(m *member) {
	names := map[string]string{}
	for _, e := range m.entries {
		if e.group.Slots != nil && e.isGoverned() {
			names[e.Policy] = c.nameOf(e)
		}
	}
	if len(names)+len(m.record().Names) > 0 {
		c.editRecord(m).Names = names
	}
}

func (c *cycle) nameOf(e *entry) string {
	switch {
	case e.seat.name != "":
	case e.seat.host != nil:
		e.seat.name = c.nameOf(e.seat.host)
	default:
		e.seat.name = c.longestFree(e.group)
	}
	return e.seat.name
}

// longestFree goes by the order of the list among names that have never been used.
func (c *cycle) longestFree(g *group) string {
	isTaken := map[string]bool{}
	for _, e := range g.entries {
		isTaken[e.seat.name] = true
	}
	free := slices.DeleteFunc(slices.Clone(g.Slots), func(name string) bool { return isTaken[name] })
	if len(free) == 0 {
		return ""
	}
	lastHeld := c.LastHeld[g.id]
	return slices.MinFunc(free, func(a, b string) int { return lastHeld[a].Compare(lastHeld[b]) })
}

func (g *group) namesByRun() map[types.UID]string {
	if g.Slots == nil {
		return nil
	}
	names := map[types.UID]string{}
	for _, e := range g.entries {
		if e.seat.name != "" {
			names[e.ID] = e.seat.name
		}
	}
	return names
}
