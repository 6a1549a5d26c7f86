package scheduler

import (
	"time"

	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/times"
)

// cycle is the working state of one call of Schedule. A member is a ticket in it, and an entry is a member in one group.
type cycle struct {
	*Snapshot

	// members are oldest first, as are the entries of each group.
	members []*member
	groups  []*group
	// exceptions are the mostly few members that have a gate, a record or a need of quota. The steps about those look at no other.
	exceptions []*member
	// fetching has, by policy, the runs that may join one of its groups after their fetch, oldest first.
	fetching map[string][]prospective
	// unmeasured has, by namespace, the runs whose turn it is, and whose Tasks are being fetched.
	unmeasured map[string][]*member
	// turns has, by policy, the PipelineRuns that have yet to reach one of its groups.
	turns map[string][]turn
	// holds are the rooms and turns that are not given up before some waiting run has started.
	holds []*hold
	// due are the runs that may reserve, in the one order of reservations.
	due []*member
	// epoch changes whenever room is taken, given back or reserved.
	epoch int
	// ends counts the runs that a forecast has ended.
	ends int
	// looks counts how often a run has been looked at for its turn.
	looks      int
	isForecast bool
	// front has the measured runs that are near the front of a queue.
	// outdated are those that are to be measured again.
	front, outdated []*Ticket

	starts, cancels []judged
	next            time.Time
}

type member struct {
	*Ticket

	// age is its index in the cycle's members.
	age int
	// putFirst is PutFirstAt as a number, or 0. compareRank is too hot for a look at the ticket.
	putFirst int64
	// state is the ticket's, until the cycle changes it. A run that has been cancelled while it waited has none.
	state State
	// entries has one for each request, and queues those in which the run must wait for its turn.
	entries, queues []*entry
	// aside is why a waiting run is out of line for the rest of the cycle, or nil. One that backsOff is out of line too.
	aside    *Cause
	backsOff bool
	// awaitsMeasure is true of a run that has been given its room, and does not start until it has been measured.
	isNearFront, awaitsMeasure bool

	// quota is shared by the namespace's runs. leavesQuotaFor is the run that has reserved some of it against this one.
	quota          quota.Room
	leavesQuotaFor *member
	// reservation is nil unless one has fallen due.
	reservation *reservation

	// newRecord is nil unless this cycle has changed the run's Record.
	newRecord *Record
}

// judged is a verdict, before the run's record is final.
type judged struct {
	*member

	cause Cause
}

type entry struct {
	*member
	*Request

	group *group
	share *share
	// needs are the request's, less what the run may use of another's room.
	needs []Need
	// seat is nil in a group whose slots are neither shared nor named.
	seat *seat
	// isQueue is true if the run must wait for its turn in this group.
	isQueue bool
	// reserves is true while the run's reservation is in force here.
	reserves bool
}

type group struct {
	*Policy

	id      string
	entries []*entry
	// shares has just one without a fairShare.
	shares       []*share
	sharesByName map[string]*share

	guests
	room
	line
	ruleWait ruleWait
	// isMeasuring is true while the Tasks of a run near the front are being fetched, or are about to be since the front has moved up.
	isMeasuring bool
	// survivors are the newest members, which a cancel strategy spares.
	survivors []*member
}

func newCycle(snapshot *Snapshot) *cycle {
	c := &cycle{
		Snapshot: snapshot, members: make([]*member, len(snapshot.Tickets)), fetching: map[string][]prospective{}, turns: map[string][]turn{},
	}
	// One allocation for each member and entry would be a third of a handover in a long queue.
	requests := 0
	for _, ticket := range snapshot.Tickets {
		requests += len(ticket.Requests)
	}
	members, entries, pointers := make([]member, len(c.members)), make([]entry, requests), make([]*entry, 2*requests)
	groups := map[string]*group{}
	for i, ticket := range oldestFirst(snapshot.Tickets) {
		m, n := &members[i], len(ticket.Requests)
		*m = member{Ticket: ticket, age: i, state: ticket.State, entries: pointers[:0:n], queues: pointers[n : n : 2*n]}
		c.members[i], pointers = m, pointers[2*n:]
		for j := range ticket.Requests {
			request := &ticket.Requests[j]
			g := groups[request.Group]
			if g == nil {
				g = newGroup(request.Group, snapshot.Policies[request.Policy])
				groups[g.id], c.groups = g, append(c.groups, g)
			}
			entries[0] = entry{member: m, Request: request, group: g, share: g.shareNamed(request.Share), needs: request.Needs}
			g.add(&entries[0])
			entries = entries[1:]
		}
		if !ticket.PutFirstAt.IsZero() {
			m.putFirst = ticket.PutFirstAt.UnixMicro()
		}
		if m.isException() {
			c.exceptions = append(c.exceptions, m)
		}
		c.setAsideIfUnable(m)
		c.addProspects(m)
		c.addTurns(m)
		c.addHolds(m)
		c.addUnranked(m)
	}
	c.shareOutQuotas()
	return c
}

func newGroup(id string, policy *Policy) *group {
	n := len(policy.Capacity)
	return &group{Policy: policy, id: id, room: room{used: make(usage, n), promised: make(usage, n)}}
}

func (g *group) add(e *entry) {
	g.entries, e.entries = append(g.entries, e), append(e.entries, e)
	if e.isQueue = e.isGoverned() && !e.Exempt; e.isQueue {
		e.queues = append(e.queues, e)
	}
	if g.SlotPerHolder || g.Lends || g.Slots != nil {
		g.addSeat(e)
	}
}

// isGoverned is false under a control in Audit mode, and in a group that the run has only kept.
func (e *entry) isGoverned() bool { return !e.Kept && !e.group.IsAudit() }

func (t *Ticket) isException() bool {
	return len(t.Gates) > 0 || t.Quota.Needs != nil || !t.Record.isZero() || !t.PutFirstAt.IsZero()
}

func (m *member) record() *Record {
	if m.newRecord != nil {
		return m.newRecord
	}
	return &m.Record
}

// editRecord returns a record that may be changed.
func (c *cycle) editRecord(m *member) *Record {
	if m.newRecord == nil && !m.isException() {
		c.exceptions = append(c.exceptions, m)
	}
	m.newRecord = new(*m.record())
	return m.newRecord
}

// isDue reports whether a time has come, and otherwise asks for a decision then.
func (c *cycle) isDue(t time.Time) bool {
	if t.After(c.Now) {
		c.next = times.Earliest(c.next, t)
		return false
	}
	return true
}

func (c *cycle) cancel(m *member, cause Cause) {
	if m.state == Waiting {
		m.state = 0
	} else {
		m.state = Stopping
	}
	c.cancels = append(c.cancels, judged{m, cause})
}
