// Package waiting has all the words for the scheduler's decisions:
// why a run waits, starts or is cancelled, its position, and the controls' statuses.
//
// It only describes those decisions, and none of them depends on it. Like the scheduler it has no client and no clock.
package waiting

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/units"
)

// Queues is one decision in terms of runs and controls. Each part is worked out when it is first asked for, by any goroutine.
type Queues struct {
	view     *intake.View
	decision scheduler.Decision

	// Groups are sorted by control and namespace, and Waits are oldest first.
	Groups func() []*Group
	Waits  func() []Wait

	groupsByID func() map[string]*Group
	forecast   func() map[string][]types.UID
}

// Describe takes a view, and the decision that was made from it.
func Describe(view *intake.View, decision scheduler.Decision) *Queues {
	q := &Queues{view: view, decision: decision}
	q.Groups, q.Waits, q.groupsByID = sync.OnceValue(q.sortedGroups), sync.OnceValue(q.waits), sync.OnceValue(q.describeGroups)
	q.forecast = sync.OnceValue(func() map[string][]types.UID { return scheduler.Forecast(view.Snapshot) })
	return q
}

// Observe describes the queues as they are, before any decision.
func Observe(view *intake.View) *Queues { return Describe(view, scheduler.Observe(view.Snapshot)) }

// Group is the runs that share a limit and a capacity.
type Group struct {
	concurrency.Membership

	// Namespace is empty for a group that spans namespaces.
	Namespace string
	// Running have the slots. Both are oldest first.
	Running, Waiting []*intake.RunInfo
	// Sharing use the slot of one that is Running, and Expected keep their turns while they have yet to reach the group.
	Sharing, Expected []*intake.RunInfo

	scheduled *scheduler.Group
	queues    *Queues
}

func (q *Queues) describeGroups() map[string]*Group {
	groups := make(map[string]*Group, len(q.decision.Groups))
	for _, scheduled := range q.decision.Groups {
		g := &Group{Running: q.runsOf(scheduled.Running), Waiting: q.runsOf(scheduled.Waiting), scheduled: scheduled, queues: q}
		g.Sharing, g.Expected = q.runsOf(scheduled.Sharing), q.runsOf(scheduled.Expected)
		// A run that has only kept its slot here does not know the group's values.
		for _, info := range slices.Concat(g.Running, g.Sharing, g.Waiting) {
			if g.Membership, g.Namespace = info.MembershipOf(scheduled.ID), info.Run.Namespace; g.Values != nil {
				break
			}
		}
		if g.Control.SpansNamespaces {
			g.Namespace = ""
		}
		groups[scheduled.ID] = g
	}
	return groups
}

func (q *Queues) runsOf(tickets []*scheduler.Ticket) []*intake.RunInfo {
	runs := make([]*intake.RunInfo, len(tickets))
	for i, ticket := range tickets {
		runs[i] = q.view.Run(ticket)
	}
	return runs
}

func (q *Queues) sortedGroups() []*Group {
	return slices.SortedFunc(maps.Values(q.groupsByID()), func(a, b *Group) int {
		return cmp.Or(concurrency.CompareControls(a.Control, b.Control), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Hash, b.Hash))
	})
}

func (q *Queues) waits() []Wait {
	waits := make([]Wait, len(q.decision.Waits))
	for i := range waits {
		waits[i] = q.waitOf(&q.decision.Waits[i])
	}
	return waits
}

func (q *Queues) waitOf(verdict *scheduler.Verdict) Wait {
	return Wait{RunInfo: q.view.Run(verdict.Ticket), Blocker: q.groupsByID()[verdict.Group], verdict: verdict}
}

// Ranked returns the waiting runs in the order in which they are expected to start.
func (g *Group) Ranked() []*intake.RunInfo {
	waiting := make(map[types.UID]*intake.RunInfo, len(g.Waiting))
	for _, info := range g.Waiting {
		waiting[info.Run.UID] = info
	}
	ranked := make([]*intake.RunInfo, 0, len(g.Waiting))
	for _, uid := range g.queues.forecast()[g.scheduled.ID] {
		if info := waiting[uid]; info != nil {
			ranked = append(ranked, info)
		}
	}
	return ranked
}

// SlotOf returns the name of a started run's slot, or "".
func (g *Group) SlotOf(info *intake.RunInfo) string { return g.scheduled.Names[info.Run.UID] }

// Use is how much of one resource a group's started runs hold.
type Use struct {
	scheduler.Capacity

	Used units.Amount
}

// Uses has the resources in the control's capacity.
func (g *Group) Uses() []Use {
	var uses []Use
	for i, capacity := range g.Control.Capacity {
		if capacity.Name != "" {
			uses = append(uses, Use{Capacity: capacity, Used: g.scheduled.Used[i]})
		}
	}
	return uses
}

func (g *Group) String() string { return nameOf(g.Membership) }

// nameOf names the control and the values. These are values that every member has itself, so they tell nothing about another namespace.
func nameOf(group concurrency.Membership) string {
	return fmt.Sprintf("%s (%s)", group.Control, group.Describe())
}
