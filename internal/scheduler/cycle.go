package scheduler

import (
	"slices"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/times"
)

// cycle is the working state of one call of Schedule.
type cycle struct {
	*Snapshot

	// members are oldest first, as are the entries of each group.
	members    []*member
	groups     []*Group
	groupsByID map[groupID]*Group
	// fetching has the held runs that wait for a fetch, oldest first.
	fetching map[*concurrency.Control][]fetchingRun
	// cancelling are the runs whose cancel is half done, and stuck those whose cancel cannot get past their gate.
	cancelling, stuck []*RunInfo
	// due are the runs that may reserve, in the one order of reservations.
	due []*member
	// epoch changes whenever a run is given its slots.
	epoch int
	// The members' entries, and their lists of those, are taken from these.
	entryPool   []entry
	pointerPool []*entry

	starts, cancels []Action
	next            time.Time
}

// member is a run during a cycle.
type member struct {
	*RunInfo

	// arrival is its index in the cycle's members.
	arrival int
	state   state
	// entries has one for each group that the run counts in, and queues those in which it must wait for its turn.
	entries, queues []*entry

	// frozen is true under a paused control, and while the run may not be written to.
	frozen   bool
	pausedBy *Group
	// oversized is a queue in which the run asks for more than the whole capacity.
	oversized *entry
	// behindStall is a full group, in which a run whose fetch stalls has kept its slot.
	behindStall *Group
	// lacksAssistant is true while another run's affinity assistant keeps the task's from starting.
	lacksAssistant bool
	// tentative is true while a run keeps its turn, which is unconfirmed or whose assistant is starting.
	// It is given slots as any run is, and is not written to.
	tentative bool

	// quota is shared by the namespace's runs.
	quota         quota.Room
	waitsForQuota bool
	// leavesQuotaFor is the run that has reserved quota against this one.
	leavesQuotaFor *member
	// hasItsSlots is true of a tentative run whose turn has come.
	hasItsSlots bool
	// reservation is nil unless one has fallen due.
	reservation *reservation

	// cause and blocker are those of its Wait, once the cycle has decided.
	cause   cause
	blocker *Group

	// isRecorded repeats hasRecord, so that a step which is about the few runs with a Record looks into no other RunInfo.
	isRecorded bool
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
	// queuesHere is false under a control in Audit mode, and where the run has been released past the control.
	queuesHere bool
}

func newCycle(snapshot *Snapshot) *cycle {
	c := &cycle{Snapshot: snapshot, groupsByID: map[groupID]*Group{}, next: snapshot.next}
	c.fetching = map[*concurrency.Control][]fetchingRun{}
	// With thousands of runs, allocating each member and entry alone would be most of a cycle's time.
	members, enrolments := make([]member, 0, len(snapshot.Runs)), 0
	for _, info := range snapshot.Runs {
		enrolments += len(info.enrolments)
	}
	c.members, c.entryPool, c.pointerPool = make([]*member, 0, len(snapshot.Runs)), make([]entry, enrolments), make([]*entry, 2*enrolments)
	for _, info := range sortedByArrival(snapshot.Runs) {
		if info.cancelling {
			c.cancelling = append(c.cancelling, info)
		}
		if info.stuck {
			c.stuck = append(c.stuck, info)
		}
		state := snapshot.stateOf(info)
		isInAGroup := len(info.enrolments) > 0
		takesRoom, isBeingReleased := state.hasSlot() && isInAGroup, state.hasSlot() && info.shown == waiting
		if state == waiting || takesRoom || isBeingReleased {
			members = append(members, member{RunInfo: info, arrival: len(members), state: state, frozen: snapshot.Backoff.Has(info.uid)})
			c.add(&members[len(members)-1])
		}
	}
	c.countQuota()
	return c
}

func (c *cycle) add(m *member) {
	c.members, m.isRecorded = append(c.members, m), m.hasRecord
	keepsTurnUntil, isUnconfirmed := c.Unconfirmed[m.uid]
	m.tentative = m.state == waiting && keepsTurnUntil.After(c.Now)
	if m.tentative {
		c.wakeAt(keepsTurnUntil)
	}
	c.addAssistantWait(m)
	if m.state == waiting && m.isFetching() {
		c.addFetching(m)
	}
	if hasLostItsTurn := isUnconfirmed && !keepsTurnUntil.After(c.Now); m.state == waiting && hasLostItsTurn {
		m.frozen = true
		return
	}
	n := len(m.enrolments)
	entries := take(&c.entryPool, n)
	m.entries, m.queues = take(&c.pointerPool, n), take(&c.pointerPool, n)[:0]
	for i, enrolment := range m.enrolments {
		g := c.group(m, i)
		entries[i] = entry{member: m, group: g, share: g.shareNamed(enrolment.share), needs: enrolment.needs, priority: enrolment.priority}
		m.entries[i], g.entries = &entries[i], append(g.entries, &entries[i])
		if i < len(m.Memberships) && g.Control.Acts() {
			m.joinQueue(&entries[i])
		}
	}
	c.addUnranked(m)
}

func take[T any](pool *[]T, n int) []T {
	taken := (*pool)[:n:n]
	*pool = (*pool)[n:]
	return taken
}

// groups are those of the run's memberships under controls that act.
func (m *member) groups() []*Group {
	var groups []*Group
	for _, e := range m.entries[:min(len(m.Memberships), len(m.entries))] {
		if e.group.Control.Acts() {
			groups = append(groups, e.group)
		}
	}
	return groups
}

func (m *member) joinQueue(e *entry) {
	control := e.group.Control
	if len(m.releasedPast) > 0 && m.shown == waiting && slices.Contains(m.releasedPast, control.ShortName()) {
		return
	}
	e.queuesHere, m.queues = true, append(m.queues, e)
	if len(control.Resources()) > 0 && m.oversized == nil && control.Excess(e.needs) != "" {
		m.oversized = e
	}
	m.waitsForQuota = m.waitsForQuota || control.WaitsForQuota
	if control.Mode == v1alpha1.ControlModePaused && m.pausedBy == nil {
		m.frozen, m.pausedBy = true, e.group
	}
}

// group returns that of the run's enrolment with the given index.
func (c *cycle) group(m *member, i int) *Group {
	id := m.enrolments[i].group
	g := c.groupsByID[id]
	if g != nil && g.Values != nil {
		return g
	}
	membership := slices.Concat(m.Memberships, m.Kept)[i]
	if g == nil {
		g = newGroup(membership, id.namespace.Value())
		c.groupsByID[id], c.groups = g, append(c.groups, g)
	}
	g.Values = membership.Values // A Kept one has none.
	return g
}

func (c *cycle) anyControl(has func(*concurrency.Control) bool) bool {
	return slices.ContainsFunc(c.groups, func(g *Group) bool { return has(g.Control) })
}

// isInLine is false of a run that is paused or too large, or that waits for a fetch, its assistant or quota.
// It cannot start, and holds up no other.
func (m *member) isInLine() bool {
	if !m.couldUseItsTurn() {
		return false
	}
	_, lacksQuota := m.lacksQuota()
	return !lacksQuota
}

func (m *member) couldUseItsTurn() bool {
	return m.state == waiting && !m.frozen && !m.isFetching() && m.behindStall == nil && !m.lacksAssistant && m.oversized == nil
}

func (m *member) currentRecord() Record {
	switch {
	case m.newRecord != nil:
		return *m.newRecord
	case m.isRecorded:
		return m.record
	default:
		return Record{}
	}
}

func (c *cycle) wakeAt(t time.Time) { c.next = times.Earliest(c.next, t) }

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
