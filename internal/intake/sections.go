package intake

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/plan"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// Under slotPer PipelineRun, the stretch from a run's first selected task to its last is a critical section.
// No task may be running in the middle of one, so the PipelineRun's own ticket has the slot.
//
//	build ──► deploy ──► wait for DNS ──► smoke-test ──► report
//	          └──────── the section ───────────────┘
//
// The write that starts a task records which tasks the section lasts for: assume.Record.Until. That is all that a new leader needs.

const (
	// untilRunEnds and untilTaskEnds stand in a record in place of paths.
	untilRunEnds, untilTaskEnds = "*", "."
	// maxPaths bounds the record. With more tasks than this in one group, the run keeps the slot until it ends.
	maxPaths = 100
)

// untilOf is the record for a task of a run that has this summary, or nil if that is not known.
func untilOf(summary *plan.Summary, group concurrency.Membership) string {
	if summary == nil {
		return untilRunEnds
	}
	paths := sets.New[string]()
	for _, expected := range summary.Expected {
		if expected.MayJoin(group) {
			paths.Insert(expected.Path)
		}
	}
	if len(paths) > maxPaths {
		return untilRunEnds
	}
	return cmp.Or(strings.Join(sets.List(paths), ","), untilTaskEnds)
}

// opener is a task that has started, as its root remembers it.
type opener struct {
	task   *run.Run
	groups []concurrency.Membership
	until  map[string]string
	// closed has the groups in which its section is over. A task that is deleted runs again, and must then wait for the slot again.
	closed sets.Set[string]
}

// section is one that is open.
type section struct {
	concurrency.Membership

	name, share string
	// paths are those of the tasks that may still join it, and tasks those that have.
	paths []string
	tasks sets.Set[types.UID]
}

// addSections adds a request to the root's ticket for each of its open sections.
func (b *builder) addSections(root *runState) {
	tasks := b.tasksBelow(root.info.Run)
	b.findOpeners(root, tasks)
	sections := b.openSections(root)
	if len(sections) == 0 {
		return
	}
	ticket, info := b.amend(root), *root.info
	info.demands = slices.Clone(info.demands)
	for _, group := range slices.Sorted(maps.Keys(sections)) {
		s, summary := sections[group], root.lookahead.summary
		c, held := s.Control, &scheduler.Held{Name: s.name, Awaits: upstreamOf(summary, s.paths, b.awaited[root])}
		if c.Lends {
			held.Pods = podsOf(tasks, func(task *run.Run, path string) bool {
				return s.tasks.Has(task.UID) || outlasts(summary, s.paths, path)
			})
		}
		ticket.Requests = append(ticket.Requests, scheduler.Request{
			Policy: c.ID, Group: group, Needs: needsOfNamed(c, c.NeedsFor(nil), s.name), Share: s.share, Kept: true, Held: held,
		})
		info.sections = append(info.sections, s.Membership)
		info.demands = append(info.demands, concurrency.Demand{Control: c, Needs: c.NeedsFor(nil), Share: s.share})
		b.out.policies[c.ID] = &c.Policy
		b.letThroughPause(root, group)
	}
	b.out.runs[info.Run.UID] = &info
}

// findOpeners brings the root's memory of its started tasks up to date.
func (b *builder) findOpeners(root *runState, tasks map[*run.Run]string) {
	if root.openers == nil {
		root.openers = map[types.UID]*opener{}
	}
	for task := range tasks {
		o := cmp.Or(root.openers[task.UID], &opener{closed: sets.New[string]()})
		switch state := b.met(task.UID); {
		case state != nil && state.info.shown.HasSlot():
			b.completeRecord(state, root.lookahead.summary)
			o.task, o.groups, o.until = state.info.Run, state.info.groups, state.record.Until
		case task.Finished() && o.task != task:
			if o.task, o.groups = task, nil; o.until == nil {
				o.until = assume.StoredOn(task).Until
			}
		default:
			continue
		}
		root.openers[task.UID] = o
	}
	for _, o := range root.openers {
		if len(o.until) > 0 && (o.groups == nil || b.reassigns) && b.holds(o.task) {
			assignment := concurrency.Assign(o.task, b.facts(), b.partition.Index)
			o.groups = slices.Concat(assignment.Memberships, assignment.Kept)
		}
	}
}

// completeRecord is for a task that has started without one: by hand, or before its control had slotPer.
func (b *builder) completeRecord(task *runState, summary *plan.Summary) {
	for _, group := range task.info.groups {
		if id := group.Control.ID; group.Control.SlotPerHolder && task.record.Until[id] == "" && summary != nil {
			task.record.Until, task.isStale = assume.With(task.record.Until, id, untilOf(summary, group)), true
			b.Touch(b.namespace.Name)
			b.wakeAt(b.now.Add(time.Millisecond)) // The next view stores it.
		}
	}
}

// openSections are by their groups.
func (b *builder) openSections(root *runState) map[string]*section {
	sections := map[string]*section{}
	for _, uid := range slices.Sorted(maps.Keys(root.openers)) {
		o := root.openers[uid]
		for _, membership := range o.groups {
			c, group := membership.Control, root.info.GroupID(membership)
			if !c.SlotPerHolder || o.until[c.ID] == "" || o.closed.Has(group) {
				continue
			}
			paths := slices.DeleteFunc(strings.Split(o.until[c.ID], ","), func(path string) bool {
				return !b.mayStillJoin(root.info.Run, path, group)
			})
			if len(paths) == 0 {
				o.closed.Insert(group)
				continue
			}
			s := cmp.Or(sections[group], &section{Membership: membership, tasks: sets.New[types.UID]()})
			s.name, s.share = cmp.Or(s.name, o.task.Annotations[c.SlotAnnotation()]), c.ShareOf(o.task.Labels, o.task.Namespace, b.facts())
			s.paths, sections[group] = slices.Compact(slices.Sorted(slices.Values(append(s.paths, paths...)))), s
			s.tasks.Insert(uid)
		}
	}
	return sections
}

// mayStillJoin reports whether the task at a path below the run has yet to be created, or is in the group and has not finished.
func (b *builder) mayStillJoin(parent *run.Run, path, group string) bool {
	task, rest, isNested := strings.Cut(path, "/")
	if path == untilTaskEnds || slices.Contains(parent.Progress.Skipped, task) {
		return false
	}
	children, listed := b.childrenOf(parent)[task], parent.Progress.Children[task]
	if path == untilRunEnds || !parent.HasEnded() && (listed == 0 || len(children) < listed) {
		return true
	}
	return slices.ContainsFunc(children, func(child *run.Run) bool {
		switch state := b.met(child.UID); {
		case child.Finished():
			return false
		case child.Kind == run.PipelineRun:
			return !isNested || child.Deleting || b.mayStillJoin(child, rest, group)
		default:
			return state == nil || state.info.AwaitsDefinition || state.info.isIn(group)
		}
	})
}

// letThroughPause lets a run finish its section. A freeze that came between a deployment and its rollback would help nobody.
func (b *builder) letThroughPause(root *runState, group string) {
	isPause := func(gate scheduler.Gate) bool { return gate.Reason == scheduler.Paused && gate.Group == group }
	for _, task := range b.waitingBelow[root] {
		if slices.ContainsFunc(task.ticket.Gates, isPause) {
			ticket := b.amend(task)
			ticket.Gates = slices.DeleteFunc(ticket.Gates, isPause)
		}
	}
}
