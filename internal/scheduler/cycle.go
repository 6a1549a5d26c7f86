package scheduler

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// cycle is the working state of one call of Schedule.
type cycle struct {
	*Snapshot

	// members are oldest first, as are those of each group.
	members         []*member
	groups          []*Group
	groupsByID      map[groupID]*Group
	fetching        sets.Set[concurrency.FetchGroup]
	cancelling      []*RunInfo
	starts, cancels []Action
	next            time.Time
}

// member is a run during a cycle.
type member struct {
	*RunInfo

	state state
	// groups are those of its memberships under controls that act.
	groups []*Group
	// frozen is true under a paused control, while the run may not be written to, and while it follows.
	frozen bool
	// follows is true while an older run in one of its FetchGroups waits for its Pipeline.
	follows bool
	// tentative is true while an unconfirmed run keeps its turn. It is given slots as any run is, and is not written to.
	tentative bool
}

func newCycle(snapshot *Snapshot) *cycle {
	c := &cycle{Snapshot: snapshot, groupsByID: map[groupID]*Group{}, fetching: sets.New[concurrency.FetchGroup](), next: snapshot.next}
	for _, info := range slices.SortedFunc(slices.Values(snapshot.Runs), compareArrival) {
		if info.cancelling {
			c.cancelling = append(c.cancelling, info)
		}
		state := snapshot.stateOf(info)
		isInAGroup := len(info.Memberships)+len(info.Kept) > 0
		takesRoom, isBeingReleased := state.hasSlot() && isInAGroup, state.hasSlot() && info.shown == waiting
		if state == waiting || takesRoom || isBeingReleased {
			c.add(&member{RunInfo: info, state: state, frozen: snapshot.Backoff.Has(info.Run.UID)})
		}
	}
	return c
}

func (c *cycle) add(m *member) {
	c.members = append(c.members, m)
	keepsTurnUntil, isUnconfirmed := c.Unconfirmed[m.Run.UID]
	m.tentative = m.state == waiting && keepsTurnUntil.After(c.Now)
	if m.tentative {
		c.wakeAt(keepsTurnUntil)
	}
	hasLostItsTurn := isUnconfirmed && !m.tentative
	hasNoGroupsYet := len(m.Undecided) > 0 || hasLostItsTurn
	if m.state == waiting && hasNoGroupsYet {
		m.frozen = true
		c.fetching.Insert(m.FetchGroups...)
		return
	}
	if m.state == waiting && c.fetching.HasAny(m.FetchGroups...) {
		m.frozen, m.follows = true, true
	}
	for _, membership := range m.Memberships {
		g := c.group(m, membership)
		g.members = append(g.members, m)
		if membership.Control.Acts() {
			m.groups = append(m.groups, g)
		}
		m.frozen = m.frozen || membership.Control.Mode == v1alpha1.ControlModePaused
	}
	for _, membership := range m.Kept {
		g := c.group(m, membership)
		g.members = append(g.members, m)
	}
}

func (c *cycle) group(m *member, membership concurrency.Membership) *Group {
	id := groupID{control: membership.Control, hash: membership.Hash}
	if !membership.Control.SpansNamespaces {
		id.namespace = m.Run.Namespace
	}
	g := c.groupsByID[id]
	if g == nil {
		g = &Group{Membership: membership, Namespace: id.namespace}
		c.groupsByID[id] = g
		c.groups = append(c.groups, g)
	}
	if g.Values == nil {
		g.Values = membership.Values
	}
	return g
}

func (c *cycle) wakeAt(t time.Time) { c.next = run.Earliest(c.next, t) }

func (c *cycle) cancelWaiting(m *member, control *concurrency.Control, reason Reason, why string) {
	m.state = absent
	message := control.String() + ": " + why
	c.cancels = append(c.cancels, Action{Run: m.Run, Change: concurrency.CancelWaiting(m.Run, message), Reason: reason, Message: message})
}

func (c *cycle) report() []*Group {
	for _, g := range c.groups {
		for _, m := range g.members {
			if m.state.hasSlot() {
				g.Running = append(g.Running, m.RunInfo)
			}
		}
		for _, m := range g.queue {
			if m.state == waiting {
				g.Waiting = append(g.Waiting, m.RunInfo)
			}
		}
	}
	groups := slices.DeleteFunc(c.groups, func(g *Group) bool { return len(g.Running)+len(g.Waiting) == 0 })
	slices.SortFunc(groups, func(a, b *Group) int {
		return cmp.Or(concurrency.CompareControls(a.Control, b.Control), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Hash, b.Hash))
	})
	return groups
}
