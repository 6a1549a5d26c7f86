package intake

import (
	"slices"
	"time"
	"unique"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// conditions are what a ticket depends on besides its RunInfo. They change without any change to the run.
type conditions struct {
	state scheduler.State
	// backsOff is true while the run may not be written to.
	backsOff bool
	// awaitsCancel is true while the run keeps its turn although usher has decided to cancel it.
	awaitsCancel            bool
	confirmation, assistant awaited
	// isUncounted and isFirstLook are those of scheduler.QuotaUse.
	isUncounted, isFirstLook bool
	awaitsPlan, isOutdated   bool
	tasksAreOverdue          bool
	descent
}

// awaited is how a held run waits for something that mostly comes within seconds.
type awaited uint8

const (
	notAwaited awaited = iota
	keepingTurn
	// overdue means that other runs pass this one from now on.
	overdue
)

func (b *builder) awaitedUntil(deadline time.Time) awaited {
	if b.wakeAt(deadline); deadline.After(b.now) {
		return keepingTurn
	}
	return overdue
}

func (b *builder) conditionsOf(state *runState, isNew bool) conditions {
	info, writes := state.info, state.writes
	// A run at its gate may have created a task after all, which it then cannot be asked to take back.
	mayHaveATask := info.isAtGate() && b.tree.Active.Has(info.Run.UID)
	c := conditions{
		state: b.stateOf(state), backsOff: !writes.Write.IsDue(b.now) || mayHaveATask, awaitsCancel: b.awaitsCancel(state),
		confirmation: b.awaitsConfirmation(state), assistant: b.awaitsAssistant(info),
		awaitsPlan: b.awaitsPlan(state), isOutdated: b.isOutdated(state), tasksAreOverdue: b.tasksAreOverdue(state), descent: b.descentOf(state),
	}
	b.wakeAt(writes.Write.RetryAt)
	if info.quotaNeeds != nil {
		c.isUncounted, c.isFirstLook = c.state.HasSlot() && b.isUncounted(state), isNew && !info.Run.HasStarted()
	}
	if c.isFirstLook {
		b.Touch(b.namespace.Name) // The next look is no first one.
	}
	return c
}

// awaitsCancel is true of a held run in a queue with a maxLength, until its cancel is stored or decided again.
// If a newer run started meanwhile and the cancel came to nothing, the queue would be short enough, and this run would start after it.
func (b *builder) awaitsCancel(state *runState) bool {
	isUnderWay := state.writes.MayYetBeCancelled && !state.writes.Write.IsDue(b.now)
	isBounded := func(m concurrency.Membership) bool { return m.Control.MaxLength != scheduler.Unbounded }
	return isUnderWay && state.info.IsHeld() && !b.isLeftover(state.info.Run) && slices.ContainsFunc(state.info.groups, isBounded)
}

// stateOf adds what the run itself does not show.
func (b *builder) stateOf(state *runState) scheduler.State {
	info := state.info
	isCancelling := state.writes.IsCancelling || b.isLeftover(info.Run)
	switch {
	case info.hasEnded && b.tree.Active.Has(info.Run.UID):
		return scheduler.Stopping
	case info.IsHeld() && state.writes.MayHaveStarted && b.isLeftover(info.Run):
		return scheduler.Stopping
	case info.IsHeld() && state.writes.MayHaveStarted, info.isAtGate() && b.tree.Active.Has(info.Run.UID):
		return scheduler.Starting
	case info.IsHeld() && isCancelling && !b.awaitsCancel(state):
		return absent
	case info.shown == scheduler.Running && isCancelling:
		return scheduler.Stopping
	default:
		return info.shown
	}
}

func (s *runState) setTicket(c conditions) {
	if s.ticket == nil || s.conditions != c {
		if s.ticket, s.conditions = nil, c; s.info.needsTicket(c) {
			s.ticket = s.info.ticket(c)
		}
	}
}

// needsTicket is false of a run that takes no room and wants none.
func (p *RunInfo) needsTicket(c conditions) bool {
	return c.state == scheduler.Waiting || c.state == scheduler.Starting || c.state.HasSlot() && len(p.groups) > 0
}

func (p *RunInfo) ticket(c conditions) *scheduler.Ticket {
	isWaiting := c.state == scheduler.Waiting
	t := &scheduler.Ticket{
		ID: p.Run.UID, Namespace: p.Run.Namespace, Arrival: p.Arrival, State: c.state, Record: p.record.Queue,
		Quota:     scheduler.QuotaUse{Needs: p.quotaNeeds, IsUncounted: c.isUncounted, IsFirstLook: c.isFirstLook, HasBegun: p.isAtGate()},
		CreatedBy: string(c.createdBy), PutFirstAt: c.putFirstAt, IsChild: p.Run.IsChild(),
		LacksDefinition: p.LacksDefinition, Resumes: p.wasReleased(), NeverFitted: p.fit == neverFitted,
		FetchedAt: p.fetchedAt, RulesAskedAt: p.rules.askedAt, TasksAreOverdue: c.tasksAreOverdue,
	}
	if c.holder.ID != "" {
		t.Holder = new(c.holder)
	}
	// A run that no live read confirms is in no group, since nobody knows which are its own.
	if !isWaiting || c.confirmation != overdue {
		t.Requests = p.requests(c)
	}
	t.Gates = p.gates(c, t.Requests)
	if isWaiting && p.isFetching() {
		t.Prospects = p.prospects()
	}
	return t
}

// gates is the one place in which a run is kept from starting, whatever room there is.
func (p *RunInfo) gates(c conditions, requests []scheduler.Request) (gates []scheduler.Gate) {
	add := func(applies bool, gate scheduler.Gate) {
		if applies {
			gates = append(gates, gate)
		}
	}
	for i, request := range requests {
		isPaused := !request.Kept && !request.Exempt && p.groups[i].Control.IsPaused()
		add(isPaused, scheduler.Gate{Reason: scheduler.Paused, Group: request.Group})
	}
	isWaiting := c.state == scheduler.Waiting
	add(isWaiting && p.isStalled, scheduler.Gate{Reason: scheduler.Stalled, Since: p.fetchingSince})
	add(p.IsHeld() && p.AwaitsDefinition, scheduler.Gate{Reason: scheduler.Fetching, Since: p.fetchingSince})
	if isWaiting {
		mayBePaused := slices.ContainsFunc(p.Undecided, func(m concurrency.Membership) bool { return m.Control.IsPaused() })
		add(mayBePaused, scheduler.Gate{Reason: scheduler.MayBePaused})
		add(p.isUnranked(), scheduler.Gate{Reason: scheduler.Unranked})
		add(c.assistant != notAwaited, scheduler.Gate{Reason: scheduler.NoAssistant, KeepsTurn: c.assistant == keepingTurn})
		add(c.awaitsPlan, scheduler.Gate{Reason: scheduler.Unplanned, KeepsTurn: true})
		add(c.confirmation != notAwaited, scheduler.Gate{Reason: scheduler.Unconfirmed, KeepsTurn: c.confirmation == keepingTurn})
	}
	if isWaiting && c.awaitsCancel {
		return append(gates, scheduler.Gate{Reason: scheduler.Cancelling, KeepsTurn: true})
	}
	add(c.backsOff, scheduler.Gate{Reason: scheduler.Backoff})
	return gates
}

// RequestsOf returns those of a waiting run's ticket, for a caller that knows all about the run.
func RequestsOf(r *run.Run, assignment concurrency.Assignment, demands []concurrency.Demand) []scheduler.Request {
	return newRunInfo(r, assignment, demands).requests(conditions{state: scheduler.Waiting})
}

// requests has one for each of the run's groups, in their order.
func (p *RunInfo) requests(under conditions) []scheduler.Request {
	isWaiting, hasParent := under.state == scheduler.Waiting, under.holder.ID != ""
	var releasedPast []string
	// A run that the webhook has missed may have brought that annotation from its original.
	if isCopy := p.Missed && !p.Arrival.IsStamped; p.IsHeld() && !isCopy {
		releasedPast = concurrency.ReleasedPast(p.Run)
	}
	requests := make([]scheduler.Request, len(p.groups))
	for i, membership := range p.groups {
		c, demand := membership.Control, p.DemandUnder(membership.Control)
		requests[i] = scheduler.Request{
			Policy: c.ID, Group: p.GroupID(membership), Values: valuesOf(membership),
			Needs: demand.Needs, Sizing: sizingOf(demand, under.isOutdated), Priority: demand.Priority, Share: unique.Make(demand.Share).Value(),
			Kept: i >= len(p.Memberships), Exempt: slices.Contains(releasedPast, c.ShortName()),
			// A child that was superseded would fail its root, which no control has meant.
			ArrivedHere: p.arrivedIn(membership) && (!hasParent || !c.Cancels()), Unranked: p.rankingUnder(c, isWaiting),
		}
		if c.Slots != nil && !isWaiting {
			name := p.nameUnder(c)
			requests[i].Needs, requests[i].Held = needsOfNamed(c, demand.Needs, name), &scheduler.Held{Name: name}
		}
	}
	return requests
}

func (p *RunInfo) prospects() (prospects []scheduler.Prospect) {
	for _, membership := range p.Memberships {
		prospects = append(prospects, scheduler.Prospect{Policy: membership.Control.ID, Group: p.GroupID(membership)})
	}
	for _, membership := range p.Undecided {
		prospects = append(prospects, scheduler.Prospect{Policy: membership.Control.ID, Values: valuesOf(membership)})
	}
	return prospects
}

// GroupID is the scheduler's name for one of the run's groups.
func (p *RunInfo) GroupID(membership concurrency.Membership) string {
	return groupID(membership, p.Run.Namespace)
}

func (p *RunInfo) isIn(group string) bool {
	return slices.ContainsFunc(p.groups, func(m concurrency.Membership) bool { return p.GroupID(m) == group })
}

func groupID(membership concurrency.Membership, namespace string) string {
	id := membership.Control.ID + " " + membership.Hash
	if !membership.Control.SpansNamespaces {
		id += " in " + namespace
	}
	// Thousands of runs then share one string.
	return unique.Make(id).Value()
}

func valuesOf(membership concurrency.Membership) []*string {
	values := make([]*string, len(membership.Values))
	for i := range values {
		if !membership.Values[i].Missing {
			values[i] = &membership.Values[i].Text
		}
	}
	return values
}
