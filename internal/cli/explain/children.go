package explain

import (
	"fmt"
	"slices"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
)

// childOf builds a task's TaskRun as Tekton will, from the parent as it is once it has started.
func (e *explainer) childOf(out *Run, parent subject, expander *run.Expander, task definition.Task, spec taskRunSpec) subject {
	child := definition.Parent{Run: parent.Run, Expander: expander, Unknown: unknown}.ChildFor(task, spec.Metadata)
	s := subject{Run: child, doubts: doubts{hasPlaceholders: true, optionalLabel: parent.optionalLabel}, label: "task " + task.Name + ": "}
	s.facts = concurrency.Facts{NamespaceLabels: parent.facts.NamespaceLabels, Tekton: e.Tekton, Outline: parent.facts.Outline.Of(task.Name)}
	switch {
	case child.Ref != nil:
		e.learnDefinition(out, &s)
	case child.Kind == run.TaskRun:
		s.lacksDefinition = parent.hasPlaceholders && len(task.Inline().Steps) == 0
		s.lacksLabels = s.lacksDefinition
	}
	return s
}

// joinChildPipeline lists the groups in which a child pipeline needs a slot of its own.
func (e *explainer) joinChildPipeline(out *Run, name string, parent, child subject) {
	if e.Chart.Concurrency == config.Disabled || !e.Chart.Scope.Holds(run.PipelineRun, child.facts.NamespaceLabels, child.Labels) {
		return
	}
	child.facts.Above = concurrency.Assign(parent.Run, parent.facts, e.index).Memberships
	index, mayJoin := e.indexFor(child)
	assignment := concurrency.Assign(child.Run, child.facts, index)
	out.Tasks = append(out.Tasks, Task{
		Name: name, Why: "a child pipeline", Groups: e.join(out, child, assignment),
		MayJoin: slices.Concat(mayJoin, e.undecided(child, assignment)),
	})
}

// joinTask finds the groups of a task under the controls for TaskRuns.
func (e *explainer) joinTask(out *Run, explained *Task, child subject) {
	if e.Chart.Concurrency == config.Disabled || !e.Chart.Scope.Holds(run.TaskRun, child.facts.NamespaceLabels, child.Labels) {
		return
	}
	index, mayJoin := e.indexFor(child)
	assignment := concurrency.Assign(child.Run, child.facts, index)
	explained.Groups, explained.MayJoin = e.join(out, child, assignment), slices.Concat(mayJoin, e.undecided(child, assignment))
	if out.taskMisses != nil || len(e.controlsFor(child.Namespace)) > e.maxMisses+len(out.Groups)+concurrency.MaxControls {
		return
	}
	// The first task stands for all in saying why a control misses them.
	out.taskMisses = map[*concurrency.Control]string{}
	future := concurrency.FutureLabels(child.Run, child.facts)
	for _, c := range e.controlsFor(child.Namespace) {
		if c.Kind == run.TaskRun {
			out.taskMisses[c] = fmt.Sprintf("%s%s", child.label, c.WhyNot(child.Run, child.facts, future))
		}
	}
}

// mayJoinByItsTasks lists the controls for TaskRuns, for a run whose tasks are not known.
func (e *explainer) mayJoinByItsTasks(out *Run, s subject) {
	for _, c := range e.controlsFor(s.Namespace) {
		if c.Kind == run.TaskRun && c.SelectsNamespace(s.facts.NamespaceLabels) {
			e.matched.Insert(c)
			out.MayJoin = append(out.MayJoin, Miss{Control: c.String(), Why: "it governs TaskRuns, and this run's tasks are not known"})
			e.size.addLine(c.Name)
		}
	}
}
