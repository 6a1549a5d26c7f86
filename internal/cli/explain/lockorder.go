package explain

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/plan"
	"github.com/tekton-usher/usher/internal/run"
)

// Runs that take two locks in opposite orders can deadlock. That shows in their pipelines, unless they create runs through the API.

// maxLocked bounds the tasks of one run that are compared with each other, and maxNestings what is kept of all runs.
const maxLocked, maxNestings = 100, 1000

// lockOrder has each place where a run waits for one group while it holds another.
type lockOrder []nesting

type nesting struct {
	held, wanted string
	// run is an index into the report's runs, and task the path of the task or the child that waits.
	run  int
	task string
}

// locked is a task or a child pipeline in a group. The root has the empty path.
type locked struct {
	path, group string
	control     *concurrency.Control
}

// addLockOrder takes the run as it is once it has started.
func (e *explainer) addLockOrder(root subject, in runInput) {
	all, order := e.lockedIn(root, in)
	for _, waiter := range all {
		for _, holder := range all {
			found := nesting{held: holder.group, wanted: waiter.group, run: e.explained, task: waiter.path}
			isKnown := func(n nesting) bool { return n.held == found.held && n.wanted == found.wanted }
			if holder.group != waiter.group && len(e.lockOrder) < maxNestings && holder.isHeldDuring(waiter, all, order) &&
				!slices.ContainsFunc(e.lockOrder, isKnown) {
				e.lockOrder = append(e.lockOrder, found)
			}
		}
	}
}

// isHeldDuring reports whether the run may have this one's slot while the other waits for its own, and cannot give that up first.
func (l locked) isHeldDuring(waiter locked, all []locked, order plan.Order) bool {
	follows := func(a, b locked) bool { return a.path != b.path && order.Outlasts(a.path, b.path) }
	if l.control.Kind == run.PipelineRun {
		return waiter.path != "" && (l.path == "" || strings.HasPrefix(waiter.path, l.path+"/"))
	}
	hasItsSlotAlready := slices.ContainsFunc(all, func(first locked) bool {
		return waiter.control.SlotPerHolder && first.group == waiter.group && follows(waiter, first)
	})
	isEndedByALaterTask := slices.ContainsFunc(all, func(last locked) bool {
		return last.group == l.group && order.Outlasts(last.path, waiter.path)
	})
	return l.control.SlotPerHolder && waiter.path != "" && waiter.path != l.path && !follows(l, waiter) && !hasItsSlotAlready &&
		isEndedByALaterTask
}

// lockedIn lists only the groups that are certain, and that have a limit.
func (e *explainer) lockedIn(root subject, in runInput) (all []locked, _ plan.Order) {
	tasks := e.tasksOf(in)
	perRun := slices.DeleteFunc(e.index.Sharing(root.Namespace, root.facts.NamespaceLabels), func(c *concurrency.Control) bool {
		return !c.SlotPerHolder
	})
	if len(perRun) == 0 && !slices.ContainsFunc(tasks, definition.Task.MakesPipelineRun) {
		return nil, nil
	}
	pipeline := plan.Pipeline{Tasks: tasks, Metadata: map[string]definition.Metadata{}}
	for name, spec := range in.settings.byTask() {
		pipeline.Metadata[name] = spec.Metadata
	}
	planned := plan.Of(root.Run, pipeline, root.facts, func(child *run.Run) definition.Result {
		if d := e.definitionOf(child); d != nil {
			return definition.Found(d.Definition)
		}
		return definition.OnArrival(child, nil)
	})
	add := func(path string, groups ...concurrency.Membership) {
		for _, g := range groups {
			name := fmt.Sprintf("%s (%s)", g.Control, g.Describe())
			if !g.Control.SpansNamespaces {
				name += " in namespace " + root.Namespace
			}
			if len(g.Control.Capacity) > 0 && !g.Control.IsAudit() && !isUnknown(name) && !definition.HasReference(name) && len(all) < maxLocked {
				all = append(all, locked{path: path, group: name, control: g.Control})
			}
		}
	}
	above := map[string][]concurrency.Membership{"": concurrency.Assign(root.Run, root.facts, e.index).Memberships}
	add("", above[""]...)
	for _, task := range planned.Tasks {
		if task.Run.Kind == run.PipelineRun {
			task.Facts.Above = above[task.Path[:strings.LastIndex(task.Path, "/")+1]]
			own := concurrency.Assign(task.Run, task.Facts, e.index).Memberships
			above[task.Path+"/"] = slices.Concat(task.Facts.Above, own)
			add(task.Path, own...)
		}
	}
	for _, c := range perRun {
		for _, expected := range planned.Expect(c) {
			if expected.IsCertain {
				add(expected.Path, expected.Membership)
			}
		}
	}
	return all, planned.Order
}

// warnOfCircles warns on each run that has a part in one.
func (e *explainer) warnOfCircles(report *Report) {
	byHeld := map[string][]nesting{}
	for _, n := range e.lockOrder {
		byHeld[n.held] = append(byHeld[n.held], n)
	}
	for _, n := range e.lockOrder {
		if back, found := closing(byHeld, n.wanted, n.held, sets.New[string]()); found {
			other := report.Runs[back.run]
			e.warn(&report.Runs[n.run], fmt.Sprintf("task %s waits for %s while its run holds %s. Task %s of the run at %s waits for that "+
				"while its run holds %s. If they meet, usher cancels the younger: take the locks in one order",
				n.task, n.wanted, n.held, back.task, other.Source, back.held))
		}
	}
}

// closing returns the last step of a way from one group to another, if there is one.
func closing(byHeld map[string][]nesting, from, to string, seen sets.Set[string]) (_ nesting, found bool) {
	for _, n := range byHeld[from] {
		if n.wanted == to {
			return n, true
		}
		if !seen.Has(n.wanted) {
			if last, found := closing(byHeld, n.wanted, to, seen.Insert(n.wanted)); found {
				return last, true
			}
		}
	}
	return nesting{}, false
}
