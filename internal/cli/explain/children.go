package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
)

// childOf builds a task's TaskRun as Tekton will, from the parent as it is once it has started.
func (e *explainer) childOf(out *Run, parent subject, expander *run.Expander, task definition.Task, spec taskRunSpec) subject {
	own := map[string]string{
		v1alpha1.LabelPipelineRun: cmp.Or(parent.Name, parent.GenerateName+unknown), v1alpha1.LabelPipelineRunUID: unknown,
		v1alpha1.LabelPipelineTask: task.Name, v1alpha1.LabelMemberOf: "tasks",
	}
	if task.IsFinally {
		own[v1alpha1.LabelMemberOf] = "finally"
	}
	inline := task.Inline()
	child := &run.Run{
		Kind: run.TaskRun, Namespace: parent.Namespace, Parent: parent.AsOwner(),
		Labels:      merged(inline.Metadata.Labels, parent.Labels, own, spec.Metadata.Labels),
		Annotations: merged(inline.Metadata.Annotations, parent.Annotations, spec.Metadata.Annotations),
		Params:      expanded(task.Params, expander),
		Defaults:    inline.Params.Defaults(),
	}
	matrix := task.Matrix.Params
	for _, include := range task.Matrix.Include {
		matrix = append(matrix[:len(matrix):len(matrix)], include.Params...)
	}
	for _, p := range matrix {
		child.Params = append(child.Params, run.Param{Name: p.Name, Value: run.Value{Text: unknown}})
	}
	s := subject{Run: child, doubts: doubts{hasPlaceholders: true, optionalLabel: parent.optionalLabel}, label: "task " + task.Name + ": "}
	s.facts = concurrency.Facts{NamespaceLabels: parent.facts.NamespaceLabels, Tekton: e.Tekton}
	if ref := task.Ref; ref != nil {
		child.Ref = &run.Ref{Name: expander.Expand(ref.Name), Resolver: ref.Resolver, Bundle: ref.Bundle, Params: expanded(ref.Params, expander)}
		e.learnDefinition(out, &s)
	} else {
		s.lacksDefinition = parent.hasPlaceholders && len(inline.Steps) == 0
		s.lacksLabels = s.lacksDefinition
	}
	return s
}

func expanded(params run.Params, expander *run.Expander) run.Params {
	result := make(run.Params, len(params))
	for i, p := range params {
		if result[i] = p; !p.Value.Structured {
			result[i].Value.Text = expander.Expand(p.Value.Text)
		}
	}
	return result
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
