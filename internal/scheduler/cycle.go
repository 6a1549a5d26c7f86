package scheduler

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
)

// cycle is the working state of one call of Schedule.
type cycle struct {
	*Snapshot

	// members are oldest first, as are the entries of each group.
	members    []*member
	groups     []*Group
	groupsByID map[groupID]*Group
	fetching   sets.Set[concurrency.FetchGroup]
	cancelling []*RunInfo
	// due are the runs that may reserve, in the one order of reservations.
	due []*member
	// admitted counts the runs that this cycle has given their slots.
	admitted int

	starts, cancels []Action
	next            time.Time
}

// member is a run during a cycle.
type member struct {
	*RunInfo

	// arrival is its index in the cycle's members.
	arrival int
	state   state
	// entries has one for each group that the run counts in, and gates those that it must wait for.
	entries, gates []*entry
	// groups are those of its memberships under controls that act.
	groups []*Group

	// frozen is true under a paused control, while the run may not be written to, and while it follows.
	frozen   bool
	pausedBy *Group
	// follows is true while an older run in one of its FetchGroups waits for its Pipeline.
	follows bool
	// tentative is true while an unconfirmed run keeps its turn. It is given slots as any run is, and is not written to.
	tentative bool

	// quota is shared by the namespace's runs.
	quota         quota.Room
	waitsForQuota bool
	reservation   reservation

	// newRecord is nil unless this cycle has changed the run's Record.
	newRecord *Record
}

// entry is a run in one group.
type entry struct {
	*member

	group    *Group
	share    *share
	needs    []concurrency.Need
	priority int64
	// isGate is false under a control in Audit mode, and where the run has been released past the control.
	isGate bool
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
			c.add(&member{RunInfo: info, arrival: len(c.members), state: state, frozen: snapshot.Backoff.Has(info.Run.UID)})
		}
	}
	c.countQuota()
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
		if e := c.join(m, membership); membership.Control.Acts() {
			m.groups = append(m.groups, e.group)
			m.addGate(e)
		}
	}
	for _, membership := range m.Kept {
		c.join(m, membership)
	}
}

func (c *cycle) join(m *member, membership concurrency.Membership) *entry {
	g, demand := c.group(m, membership), m.DemandUnder(membership.Control)
	e := &entry{member: m, group: g, share: g.shareNamed(demand.Share), needs: demand.Needs, priority: demand.Priority}
	g.entries, m.entries = append(g.entries, e), append(m.entries, e)
	return e
}

func (m *member) addGate(e *entry) {
	control := e.group.Control
	if len(m.releasedPast) > 0 && m.shown == waiting && slices.Contains(m.releasedPast, control.ShortName()) {
		return
	}
	e.isGate, m.gates = true, append(m.gates, e)
	m.waitsForQuota = m.waitsForQuota || control.WaitsForQuota
	if control.Mode == v1alpha1.ControlModePaused && m.pausedBy == nil {
		m.frozen, m.pausedBy = true, e.group
	}
}

func (c *cycle) group(m *member, membership concurrency.Membership) *Group {
	id := groupID{control: membership.Control, hash: membership.Hash}
	if !membership.Control.SpansNamespaces {
		id.namespace = m.Run.Namespace
	}
	g := c.groupsByID[id]
	if g == nil {
		g = newGroup(membership, id.namespace)
		c.groupsByID[id] = g
		c.groups = append(c.groups, g)
	}
	if g.Values == nil {
		g.Values = membership.Values
	}
	return g
}

// isInLine is false of a run that is paused or waits for quota. It cannot start, and holds up no other.
func (m *member) isInLine() bool {
	if m.state != waiting || m.frozen {
		return false
	}
	_, lacksQuota := m.lacksQuota()
	return !lacksQuota
}

func (m *member) currentRecord() Record {
	if m.newRecord != nil {
		return *m.newRecord
	}
	return m.record
}

func (c *cycle) wakeAt(t time.Time) { c.next = run.Earliest(c.next, t) }

func (c *cycle) cancelWaiting(m *member, control *concurrency.Control, reason Reason, why string) {
	m.state = absent
	message := control.String() + ": " + why
	c.cancels = append(c.cancels, Action{Run: m.Run, Change: concurrency.CancelWaiting(m.Run, message), Reason: reason, Message: message})
}

// changedRecord is a run's new Record.
type changedRecord struct {
	*RunInfo

	record Record
}

// changedRecords also asks for the pass that will write their stamps.
func (c *cycle) changedRecords() []changedRecord {
	var changed []changedRecord
	for _, m := range c.members {
		if m.newRecord == nil {
			continue
		}
		changed = append(changed, changedRecord{m.RunInfo, *m.newRecord})
		if m.state == waiting && m.newRecord.stamp(m.RunInfo, false) != "" {
			c.wakeAt(c.Now.Add(time.Millisecond))
		}
	}
	return changed
}
