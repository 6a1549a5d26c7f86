package intake

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/plan"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/times"
)

// View is one partition at one moment. It is never changed.
type View struct {
	Snapshot *scheduler.Snapshot
	Index    *concurrency.Index
	Errands
	// Loads are the held runs whose definitions are Loading, oldest first.
	Loads []*RunInfo
	// Next is when the view changes by time alone. Zero is never.
	Next time.Time

	parts map[string]*part
}

// Errands are the work that a view calls for, whatever the scheduler decides. Each is in one view, and must be done or recorded as failed.
type Errands struct {
	Confirmations []Confirmation
	Evaluations   []*Evaluation
	Lookaheads    []Lookahead
	// Chores are oldest first within a namespace.
	Chores []Chore
	Notes  []Note
	// StrayPods are to be deleted.
	StrayPods []occupancy.StrayPod
	Problems  []Problem
}

func (e *Errands) add(more Errands) {
	e.Confirmations, e.Evaluations = append(e.Confirmations, more.Confirmations...), append(e.Evaluations, more.Evaluations...)
	e.Lookaheads = append(e.Lookaheads, more.Lookaheads...)
	e.Chores, e.Notes = append(e.Chores, more.Chores...), append(e.Notes, more.Notes...)
	e.StrayPods, e.Problems = append(e.StrayPods, more.StrayPods...), append(e.Problems, more.Problems...)
}

func (e *Errands) isEmpty() bool {
	return len(e.Confirmations)+len(e.Evaluations)+len(e.Lookaheads)+len(e.Chores)+len(e.Notes)+len(e.StrayPods)+len(e.Problems) == 0
}

// part is one namespace's share of a view.
type part struct {
	Errands

	runs     map[types.UID]*RunInfo
	tickets  []*scheduler.Ticket
	policies map[string]*scheduler.Policy
	// plans has the summary for each started root under slotPer PipelineRun, once that is known.
	plans map[types.UID]*plan.Summary
	// named are the groups with named slots in which a run waits.
	named sets.Set[string]
	// quota is nil unless a run may wait for it.
	quota quota.Room
	loads []*RunInfo
	next  time.Time
}

// View joins the source's runs in one partition with what is remembered of them.
func (in *Intake) View(source Source, partition Partition, now time.Time) *View {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.firstView = cmp.Or(in.firstView, now)
	view := &View{Index: partition.Index, parts: make(map[string]*part, len(partition.Namespaces))}
	snapshot := &scheduler.Snapshot{
		Now: now, Policies: map[string]*scheduler.Policy{}, Quotas: map[string]quota.Room{}, LastHeld: map[string]map[string]time.Time{},
	}
	pass := pass{
		Intake: in, source: source, partition: partition, now: now, defaultClass: source.DefaultStorageClass(),
		awaitedAnswers: slices.ContainsFunc(partition.Namespaces, func(ns Namespace) bool {
			return in.namespaces[ns.Name] != nil && in.namespaces[ns.Name].awaitsAnswers
		}),
	}
	tickets := make([][]*scheduler.Ticket, len(partition.Namespaces))
	for i, ns := range partition.Namespaces {
		p := pass.partOf(ns)
		view.parts[ns.Name], tickets[i] = p, p.tickets
		view.add(p.Errands)
		view.Loads, view.Next = append(view.Loads, p.loads...), times.Earliest(view.Next, p.next)
		maps.Copy(snapshot.Policies, p.policies)
		for group := range p.named {
			snapshot.LastHeld[group] = in.lastHeld.of(group)
		}
		if p.quota != nil {
			snapshot.Quotas[ns.Name] = p.quota
		}
	}
	snapshot.Tickets, view.Snapshot = slices.Concat(tickets...), snapshot
	slices.SortFunc(view.Loads, compareArrival)
	return view
}

// Run returns the run that one of the view's tickets stands for.
func (v *View) Run(t *scheduler.Ticket) *RunInfo { return v.parts[t.Namespace].runs[t.ID] }

// HolderOf returns the root above a ticket's run, or that run itself. If the root has ended, it returns the child pipeline that goes on.
func (v *View) HolderOf(t *scheduler.Ticket) *RunInfo {
	if t.Holder == nil {
		return v.Run(t)
	}
	runs := v.parts[t.Namespace].runs
	if root := runs[t.Holder.ID]; !root.hasEnded {
		return root
	}
	top := v.Run(t)
	for !top.Run.IsCustomTasksChild() && !runs[top.Run.Parent.UID].hasEnded {
		top = runs[top.Run.Parent.UID]
	}
	return top
}

// Runs are all that usher has to do with, also those without a ticket, in no order.
func (v *View) Runs() iter.Seq[*RunInfo] {
	return func(yield func(*RunInfo) bool) {
		for _, p := range v.parts {
			for _, info := range p.runs {
				if !yield(info) {
					return
				}
			}
		}
	}
}
