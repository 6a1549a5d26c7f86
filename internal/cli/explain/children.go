package explain

import (
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/run"
)

type pipelineSpec struct {
	Tasks   []pipelineTask `json:"tasks"`
	Finally []pipelineTask `json:"finally"`
}

func (s pipelineSpec) all() []pipelineTask {
	for i := range s.Finally {
		s.Finally[i].isFinally = true
	}
	return append(s.Tasks, s.Finally...)
}

// pipelineTask adds what Tekton makes a task's TaskRun from.
type pipelineTask struct {
	affinity.PipelineTask

	Ref *struct {
		Name       string     `json:"name"`
		Kind       string     `json:"kind"`
		APIVersion string     `json:"apiVersion"`
		Resolver   string     `json:"resolver"`
		Bundle     string     `json:"bundle"`
		Params     run.Params `json:"params"`
	} `json:"taskRef"`
	Params run.Params `json:"params"`
	Matrix struct {
		Params  run.Params `json:"params"`
		Include []struct {
			Params run.Params `json:"params"`
		} `json:"include"`
	} `json:"matrix"`

	isFinally bool
}

type taskMetadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// makesTaskRun is false for a child pipeline and for a custom task.
func (t pipelineTask) makesTaskRun() bool {
	if t.Ref != nil {
		return t.Ref.APIVersion == "" || t.Ref.Kind == ""
	}
	return t.MakesTaskRun()
}

// localName is that of the Task in the run's namespace that the task refers to, if it does.
func (t pipelineTask) localName() string {
	if t.Ref == nil || !t.makesTaskRun() || t.Ref.Resolver+t.Ref.Bundle != "" || t.Ref.Kind == "ClusterTask" {
		return ""
	}
	return t.Ref.Name
}

// inlineSpec is the part of a taskSpec that its TaskRun's groups depend on.
type inlineSpec struct {
	Metadata taskMetadata `json:"metadata"`
	// Steps is empty where Pipelines-as-Code inlines a Task that is not in the input.
	Steps  jsontext.Value `json:"steps"`
	Params []struct {
		Name    string     `json:"name"`
		Default *run.Value `json:"default"`
	} `json:"params"`
}

func readInlineSpec(raw jsontext.Value) (spec inlineSpec) {
	_ = json.Unmarshal(raw, &spec, run.JSONOptions) // A task with a reference has none, and a bad one is Tekton's to report.
	return spec
}

// childOf builds a task's TaskRun as Tekton will, from the parent as it is once it has started.
func (e *explainer) childOf(parent subject, expander *run.Expander, task pipelineTask, spec taskRunSpec) subject {
	own := map[string]string{
		v1alpha1.LabelPipelineRun: cmp.Or(parent.Name, parent.GenerateName+unknown), v1alpha1.LabelPipelineRunUID: unknown,
		v1alpha1.LabelPipelineTask: task.Name, "tekton.dev/memberOf": "tasks",
	}
	if task.isFinally {
		own["tekton.dev/memberOf"] = "finally"
	}
	inline := readInlineSpec(task.TaskSpec)
	child := &run.Run{
		Kind: run.TaskRun, Namespace: parent.Namespace, Parent: parent.AsOwner(),
		Labels:      merged(inline.Metadata.Labels, parent.Labels, own, spec.Metadata.Labels),
		Annotations: merged(inline.Metadata.Annotations, parent.Annotations, spec.Metadata.Annotations),
		Params:      expanded(task.Params, expander),
	}
	matrix := task.Matrix.Params
	for _, include := range task.Matrix.Include {
		matrix = append(matrix[:len(matrix):len(matrix)], include.Params...)
	}
	for _, p := range matrix {
		child.Params = append(child.Params, run.Param{Name: p.Name, Value: run.Value{Text: unknown}})
	}
	for _, p := range inline.Params {
		if p.Default != nil {
			child.Defaults = append(child.Defaults, run.Param{Name: p.Name, Value: *p.Default})
		}
	}
	s := subject{Run: child, doubts: doubts{hasPlaceholders: true, optionalLabel: parent.optionalLabel}, label: "task " + task.Name + ": "}
	s.facts = concurrency.Facts{NamespaceLabels: parent.facts.NamespaceLabels, Tekton: e.Tekton}
	if ref := task.Ref; ref != nil {
		child.Ref = &run.Ref{Name: expander.Expand(ref.Name), Resolver: ref.Resolver, Bundle: ref.Bundle, Params: expanded(ref.Params, expander)}
		if d := e.definitions[definitionKeyOf(child)]; d != nil {
			s.facts.Definition = d.Definition
			e.size.addWork(d.Size())
		}
		s.lacksDefinition = s.facts.Definition == nil && concurrency.LocalDefinition(child) != ""
	} else {
		s.lacksDefinition = parent.hasPlaceholders && len(inline.Steps) == 0
	}
	s.lacksLabels = s.lacksDefinition
	e.size.addWork(lineBytes * (len(child.Labels) + len(child.Annotations) + len(child.Params)))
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
	explained.Groups, explained.MayJoin = e.join(out, child, concurrency.Assign(child.Run, child.facts, index)), mayJoin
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
		if e.size.addWork(e.sizeOf(c)); c.Kind == run.TaskRun && c.SelectsNamespace(s.facts.NamespaceLabels) {
			e.matched.Insert(c)
			out.MayJoin = append(out.MayJoin, Miss{Control: c.String(), Why: "it governs TaskRuns, and this run's tasks are not known"})
			e.size.addLine(c.Name)
		}
	}
}
