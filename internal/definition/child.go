package definition

import (
	"cmp"
	"maps"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

// Parent is a PipelineRun as it is once it has started, with what its children are made from.
type Parent struct {
	*run.Run

	// Expander has the run's parameters, over its defaults.
	Expander *run.Expander
	// Unknown stands for each value that only Tekton's creation of a child will tell.
	Unknown string
}

// ChildFor builds the task's TaskRun, or its child PipelineRun, as Tekton will. A matrix gets one for all its shards.
// own is the metadata of the task's entry in taskRunSpecs.
func (p Parent) ChildFor(task Task, own Metadata) *run.Run {
	tektons := map[string]string{
		v1alpha1.LabelPipelineRun:    cmp.Or(p.Name, p.GenerateName+p.Unknown),
		v1alpha1.LabelPipelineRunUID: cmp.Or(string(p.UID), p.Unknown),
		v1alpha1.LabelPipelineTask:   task.Name, v1alpha1.LabelMemberOf: "tasks",
	}
	if task.IsFinally {
		tektons[v1alpha1.LabelMemberOf] = "finally"
	}
	inline := task.Inline()
	child := &run.Run{
		Kind: run.TaskRun, Namespace: p.Namespace, Parent: p.AsOwner(), Params: p.expanded(task.Params), Defaults: inline.Params.Defaults(),
	}
	if task.MakesPipelineRun() {
		child.Kind, child.Name, child.Defaults, own = run.PipelineRun, p.Unknown, task.InlinePipeline().Params.Defaults(), Metadata{}
	}
	child.Labels = Merged(inline.Metadata.Labels, p.Labels, tektons, own.Labels)
	child.Annotations = Merged(inline.Metadata.Annotations, p.Annotations, own.Annotations)
	for _, param := range task.MatrixParams() {
		child.Params = append(child.Params, run.Param{Name: param.Name, Value: run.Value{Text: p.Unknown}})
	}
	if ref := cmp.Or(task.Ref, task.PipelineRef); ref != nil {
		child.Ref = &run.Ref{Name: p.Expander.Expand(ref.Name), Resolver: ref.Resolver, Bundle: ref.Bundle, Params: p.expanded(ref.Params)}
	}
	return child
}

func (p Parent) expanded(params run.Params) run.Params {
	result := make(run.Params, len(params))
	for i, param := range params {
		result[i] = run.Param{Name: param.Name, Value: p.Expander.ExpandValue(param.Value)}
	}
	return result
}

// Merged returns labels or annotations in which the later layers count over the earlier ones.
func Merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}
