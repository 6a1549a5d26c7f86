// Package scheduler decides which runs are started and cancelled, by setting all runs against each other.
package scheduler

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// RunInfo is a run with its groups. It depends on no clock, so it can be kept between plans.
type RunInfo struct {
	concurrency.Assignment

	Run      *run.Run
	Arrived  time.Time
	priority int64
	// stamped is false where Arrived is only a guess within its second, and sequence is that of the run's Creation.
	stamped  bool
	sequence uint64
	// These spare each plan a look into thousands of runs' labels.
	shown             state
	ended, cancelling bool
}

// NewRunInfo prepares a run for planning.
func NewRunInfo(r *run.Run, p concurrency.Assignment) *RunInfo {
	priority, _ := concurrency.PriorityOf(r) // Admission has warned of a bad one.
	_, stamped := r.ArrivalByStamp()
	return &RunInfo{
		Run: r, Assignment: p, Arrived: r.Arrived(), stamped: stamped, priority: priority,
		shown: stateOf(r), ended: hasEnded(r), cancelling: r.Cancelling() && !r.Deleting && !r.ManagedElsewhere,
	}
}

// Snapshot is everything that a plan is made from.
type Snapshot struct {
	Now   time.Time
	Index *concurrency.Index
	// Runs are the unfinished runs, and the lingering ones.
	Runs []*RunInfo
	// HasActiveDependents runs have work going, whether or not they have ended.
	HasActiveDependents sets.Set[types.UID]
	// Assumed runs look held, but were sent a release that may have been stored.
	Assumed sets.Set[types.UID]
	// Backoff runs cannot be written to just now. Others may pass them.
	Backoff sets.Set[types.UID]
}

// Reason is why a run is started or cancelled.
type Reason string

// The reasons.
const (
	ReasonSlotFree     Reason = "SlotFree"
	ReasonUngoverned   Reason = "Ungoverned"
	ReasonSuperseded   Reason = "Superseded"
	ReasonQueueFull    Reason = "QueueFull"
	ReasonQueueTimeout Reason = "QueueTimeout"
	ReasonLeftGoing    Reason = "LeftGoing"
	// These two finish a cancel that was decided elsewhere.
	ReasonCancelledByHand Reason = "CancelledByHand"
	ReasonCancelResumed   Reason = "CancelledByUsher"
)

// Action is one write to a run.
type Action struct {
	Run     *run.Run
	Change  run.Change
	Reason  Reason
	Message string
}

// Starts reports whether the action releases its run. Any other cancels it.
func (a Action) Starts() bool { return a.Reason == ReasonSlotFree || a.Reason == ReasonUngoverned }

// Decision is a plan. Its groups and waits describe the world once its actions are done.
type Decision struct {
	// Actions has the starts first, in their order.
	Actions []Action
	Waits   []Wait
	Groups  []*Group
	Audits  []Audit
	// Next is when the plan changes by time alone. Zero is never.
	Next time.Time
}

// Schedule decides which runs to start and which to cancel.
func Schedule(w Snapshot) Decision {
	p := newCycle(w)
	p.finishCancels()
	p.supersede()
	p.expire()
	p.start()
	p.trim()
	return Decision{
		Actions: append(p.starts, p.cancels...),
		Audits:  p.audit(),
		Waits:   p.waits(),
		Groups:  p.report(),
		Next:    p.next,
	}
}

// Observe describes the groups as they are now, and plans nothing.
func Observe(w Snapshot) Decision {
	p := newCycle(w)
	for _, g := range p.groups {
		g.count()
	}
	return Decision{Waits: p.waits(), Groups: p.report()}
}

// state is a run's part in its groups.
type state uint8

const (
	absent   state = iota // has no slot and wants none
	waiting               // held by usher
	running               // has a slot
	stopping              // has a slot, and is on its way out
)

// couldNotCancel is where Tekton leaves a cancelled run that has child PipelineRuns, until its timeout.
const couldNotCancel = "PipelineRunCouldntCancel"

func hasEnded(r *run.Run) bool {
	return r.Finished() || r.Deleting || r.SpecStatus.Abrupt() && r.Reason == couldNotCancel
}

// currentState adds what the run itself does not show.
func (w *Snapshot) currentState(p *RunInfo) state {
	switch {
	case p.ended && w.HasActiveDependents.Has(p.Run.UID):
		return stopping
	case p.shown == waiting && w.Assumed.Has(p.Run.UID):
		return running
	default:
		return p.shown
	}
}

func stateOf(r *run.Run) state {
	switch {
	case hasEnded(r), r.UserPending():
		return absent
	case r.Held():
		return waiting
	case r.Unreleased() && !r.SpecStatus.Graceful():
		return absent
	case r.SpecStatus.Cancels(), r.Cancelling():
		return stopping
	default:
		return running
	}
}

// member is a run while it is being planned.
type member struct {
	*RunInfo

	state state
	// groups are those of its seats under controls that act.
	groups []*Group
	// frozen is true under a paused control, while the run cannot be written to, and while it follows.
	frozen bool
	// follows is true while an older run in one of its lanes waits for its Pipeline.
	follows bool
}

type cycle struct {
	Snapshot

	// members are oldest first, as are those of each group.
	members         []*member
	groups          []*Group
	groupsByID      map[groupID]*Group
	fetching        sets.Set[concurrency.FetchGroup]
	cancelling      []*RunInfo
	starts, cancels []Action
	next            time.Time
}

func newCycle(w Snapshot) *cycle {
	p := &cycle{Snapshot: w, groupsByID: map[groupID]*Group{}, fetching: sets.New[concurrency.FetchGroup]()}
	members := make([]member, 0, len(w.Runs))
	p.members = make([]*member, 0, len(w.Runs))
	// Most runs have one group, and find room for it here with no allocation of their own.
	firstGroups := make([]*Group, len(w.Runs))
	for i, arrival := range inOrderOfArrival(w.Runs) {
		info := w.Runs[arrival.index]
		if info.cancelling {
			p.cancelling = append(p.cancelling, info)
		}
		s := w.currentState(info)
		if s == waiting || s != absent && len(info.Memberships)+len(info.Kept) > 0 {
			members = append(members, member{RunInfo: info, state: s, groups: firstGroups[i : i : i+1], frozen: w.Backoff.Has(info.Run.UID)})
			p.enrol(&members[len(members)-1])
		}
	}
	return p
}

// arrival is a sort key that fits in the processor's cache, as thousands of runs do not.
type arrival struct {
	micros int64
	index  int
}

func inOrderOfArrival(runs []*RunInfo) []arrival {
	arrivals := make([]arrival, len(runs))
	for i, r := range runs {
		arrivals[i] = arrival{r.Arrived.UnixMicro(), i}
	}
	slices.SortFunc(arrivals, func(a, b arrival) int {
		if a.micros != b.micros {
			return cmp.Compare(a.micros, b.micros)
		}
		return compareArrival(runs[a.index], runs[b.index])
	})
	return arrivals
}

func (p *cycle) enrol(m *member) {
	p.members = append(p.members, m)
	if m.state == waiting && len(m.Undecided) > 0 {
		m.frozen = true
		p.fetching.Insert(m.FetchGroups...)
		return
	}
	if m.state == waiting && p.fetching.HasAny(m.FetchGroups...) {
		m.frozen, m.follows = true, true
	}
	for _, membership := range m.Memberships {
		g := p.group(m, membership)
		g.add(m)
		if membership.Control.Acts() {
			m.groups = append(m.groups, g)
		}
		m.frozen = m.frozen || membership.Control.Mode == v1alpha1.ControlModePaused
	}
	if m.state != waiting {
		for _, membership := range m.Kept {
			p.group(m, membership).add(m)
		}
	}
}

func (p *cycle) group(m *member, membership concurrency.Membership) *Group {
	id := groupID{control: membership.Control, hash: membership.Hash}
	if !membership.Control.SpansNamespaces {
		id.namespace = m.Run.Namespace
	}
	g := p.groupsByID[id]
	if g == nil {
		g = &Group{Membership: membership, Namespace: id.namespace}
		p.groupsByID[id] = g
		p.groups = append(p.groups, g)
	}
	if g.Values == nil {
		g.Values = membership.Values
	}
	return g
}

func (p *cycle) wakeAt(t time.Time) { p.next = run.Earliest(p.next, t) }

func (p *cycle) cancelWaiting(m *member, c *concurrency.Control, reason Reason, why string) {
	m.state = absent
	message := c.String() + ": " + why
	p.cancels = append(p.cancels, Action{Run: m.Run, Change: concurrency.CancelWaiting(m.Run, message), Reason: reason, Message: message})
}

func (p *cycle) report() []*Group {
	for _, g := range p.groups {
		for _, m := range g.members {
			if m.state == running || m.state == stopping {
				g.Running = append(g.Running, m.RunInfo)
			}
		}
		for _, m := range g.queue {
			if m.state == waiting {
				g.Waiting = append(g.Waiting, m.RunInfo)
			}
		}
	}
	groups := slices.DeleteFunc(p.groups, func(g *Group) bool { return len(g.Running)+len(g.Waiting) == 0 })
	slices.SortFunc(groups, func(a, b *Group) int {
		return cmp.Or(concurrency.CompareControls(a.Control, b.Control), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Hash, b.Hash))
	})
	return groups
}
