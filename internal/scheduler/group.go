package scheduler

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
)

type groupID struct {
	control         *concurrency.Control
	namespace, hash string
}

// Group is the runs that share a limit.
type Group struct {
	concurrency.Membership

	// Namespace is empty for a group that spans namespaces.
	Namespace string
	// Running have the slots, oldest first. Waiting are in the order in which they will start.
	Running, Waiting []*RunInfo

	members []*member
	// queue has the waiting members in the group's own order, and front is the first that may still start.
	queue []*member
	next  int
	// usage counts slots, and leaving those among them whose runs are on their way out.
	usage, leaving int
	// survivors are the newest members, which a cancel strategy spares.
	survivors []*member
}

func (g *Group) add(m *member) { g.members = append(g.members, m) }

// String names the control and the values. These are values that every member
// has itself, so they tell nothing about another namespace.
func (g *Group) String() string { return fmt.Sprintf("%s (%s)", g.Control, g.Describe()) }

func describeGroups(groups []*Group) string {
	names := make([]string, len(groups))
	for i, g := range groups {
		names[i] = g.String()
	}
	return strings.Join(names, " and ")
}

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

func (p *cycle) waits() []Wait {
	waits := make([]Wait, 0, len(p.members))
	for _, m := range p.members {
		if m.state != waiting {
			continue
		}
		wait := Wait{RunInfo: m.RunInfo, follows: m.follows}
		i := slices.IndexFunc(m.groups, func(g *Group) bool { return g.Control.Mode == v1alpha1.ControlModePaused })
		if i < 0 {
			i = slices.IndexFunc(m.groups, func(g *Group) bool { return !p.fits(g, m) })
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
