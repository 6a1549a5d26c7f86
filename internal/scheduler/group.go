package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unique"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/units"
)

// groupID has handles, which compare without a look at their strings.
type groupID struct {
	control         *concurrency.Control
	namespace, hash unique.Handle[string]
}

func groupIDOf(r *run.Run, membership concurrency.Membership) groupID {
	namespace := r.Namespace
	if membership.Control.SpansNamespaces {
		namespace = ""
	}
	return groupID{control: membership.Control, namespace: unique.Make(namespace), hash: unique.Make(membership.Hash)}
}

// Group is the runs that share a limit and a capacity.
type Group struct {
	concurrency.Membership

	// Namespace is empty for a group that spans namespaces.
	Namespace string
	// Running have the slots. Both are oldest first, but from Observe, Waiting is Ranked.
	Running, Waiting []*RunInfo

	entries []*entry
	// shares has just one without a fairShare.
	shares       []*share
	sharesByName map[unique.Handle[string]]*share
	// used is what the started runs hold, and promised what waiting runs have reserved.
	used, promised usage
	// leaving counts the slots of the runs that are on their way out.
	leaving units.Amount
	// isContested is true if there is no room for all the runs that are in line.
	isContested bool
	firsts      firsts
	ruleWait    ruleWait
	// survivors are the newest members, which a cancel strategy spares.
	survivors []*member
}

// share is one tenant's part of a group.
type share struct {
	weight float64
	used   usage
	// load is the largest part that it holds of any resource, over its weight.
	load float64
	// queue has its waiting runs by rank. None before first is in line, and none before next fits.
	queue       []*entry
	first, next int
}

func newGroup(membership concurrency.Membership, namespace string) *Group {
	n := len(membership.Control.Capacity)
	return &Group{Membership: membership, Namespace: namespace, used: make(usage, n), promised: make(usage, n)}
}

func (g *Group) shareNamed(name unique.Handle[string]) *share {
	if g.Control.FairShare == nil && len(g.shares) > 0 {
		return g.shares[0]
	}
	if s := g.sharesByName[name]; s != nil {
		return s
	}
	s := &share{weight: float64(g.Control.Weight(name.Value()))}
	g.shares = append(g.shares, s)
	if g.Control.FairShare != nil {
		if g.sharesByName == nil {
			g.sharesByName = map[unique.Handle[string]]*share{}
		}
		g.sharesByName[name], s.used = s, make(usage, len(g.used))
	}
	return s
}

// Use is how much of one resource a group's started runs hold.
type Use struct {
	concurrency.Capacity

	Used units.Amount
}

// Uses has the resources in the control's capacity.
func (g *Group) Uses() []Use {
	var uses []Use
	for i, capacity := range g.Control.Capacity {
		if capacity.Name != "" {
			uses = append(uses, Use{Capacity: capacity, Used: g.used[i]})
		}
	}
	return uses
}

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

// Ranked returns the waiting runs in the order in which their turns are expected. It changes nothing, so any goroutine may call it.
func (g *Group) Ranked() []*RunInfo {
	var inLine, aside []*entry
	for _, e := range g.entries {
		switch {
		case e.state != waiting:
		case e.holdsUpNoOther():
			aside = append(aside, e)
		default:
			inLine = append(inLine, e)
		}
	}
	ranked := make([]*RunInfo, 0, len(inLine)+len(aside))
	for _, queue := range [][]*entry{inLine, aside} {
		g.sortByExpectedTurn(queue)
		for _, e := range queue {
			ranked = append(ranked, e.RunInfo)
		}
	}
	return ranked
}

// report lists the groups that have runs.
func (c *cycle) report() []*Group {
	for _, g := range c.groups {
		g.Waiting = make([]*RunInfo, 0, len(g.entries))
		for _, e := range g.entries {
			switch {
			case e.state.hasSlot():
				g.Running = append(g.Running, e.RunInfo)
			case e.state == waiting:
				g.Waiting = append(g.Waiting, e.RunInfo)
			}
		}
	}
	groups := slices.DeleteFunc(c.groups, func(g *Group) bool { return len(g.Running)+len(g.Waiting) == 0 })
	slices.SortFunc(groups, func(a, b *Group) int {
		return cmp.Or(concurrency.CompareControls(a.Control, b.Control), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Hash, b.Hash))
	})
	return groups
}
