package concurrency

import (
	"maps"

	"github.com/tektoncd/pipeline/pkg/names"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Facts are what a run's assignment depends on, besides the run and the controls.
type Facts struct {
	NamespaceLabels map[string]string
	Tekton          tekton.Settings
	// Definition is the Pipeline or Task that the run refers to, if it is at hand.
	Definition *run.Definition
	// Unresolvable is true once fetching a remote Pipeline has failed.
	Unresolvable bool
}

// LocalDefinition is the name of the Pipeline or Task in the run's namespace
// whose labels and defaults the run has yet to receive, if there is one.
func LocalDefinition(r *run.Run) string {
	if r.Resolved || r.Ref == nil || r.Ref.Resolver != "" || r.Ref.Bundle != "" {
		return ""
	}
	return r.Ref.Name
}

// HasUnnamedPipeline reports whether only fetching the run's Pipeline can tell its name.
func HasUnnamedPipeline(r *run.Run) bool {
	return r.Kind == run.PipelineRun && !r.Resolved && r.Ref != nil && r.Ref.Resolver != "" && referencedName(r) == ""
}

// hasLostPipelineName reports whether Tekton has put the run's own name in place of its remote Pipeline's, as v0.51 and
// older do after the start.
func hasLostPipelineName(r *run.Run) bool {
	return r.Kind == run.PipelineRun && r.Resolved && r.Ref != nil && r.Ref.Resolver != "" && r.Labels[v1alpha1.LabelPipeline] == r.Name
}

// FutureLabels are the labels that the run will have once Tekton has started it.
func FutureLabels(r *run.Run, facts Facts) map[string]string {
	if r.Resolved {
		return r.Labels
	}
	future := make(map[string]string, len(r.Labels)+1)
	if facts.Definition != nil {
		maps.Copy(future, facts.Definition.Labels)
	}
	maps.Copy(future, r.Labels)
	if name := definitionName(r, facts); name != "" {
		future[nameLabel(r.Kind)] = name
	}
	return future
}

func nameLabel(kind run.Kind) string {
	if kind == run.TaskRun {
		return v1alpha1.LabelTask
	}
	return v1alpha1.LabelPipeline
}

// definitionName predicts tekton.dev/pipeline or tekton.dev/task. Empty means
// that it cannot be known yet, or that Tekton will leave the label as it is.
func definitionName(r *run.Run, facts Facts) string {
	switch {
	case r.Ref != nil && facts.Definition != nil:
		return facts.Definition.Name
	case r.Ref != nil:
		return referencedName(r)
	case r.Kind == run.TaskRun:
		return ""
	case r.GenerateName == "" || !facts.Tekton.LabelsByGenerateName():
		return r.Name
	case r.Labels[v1alpha1.LabelPipeline] != "":
		return ""
	default:
		return names.SimpleNameGenerator.RestrictLength(r.GenerateName)
	}
}

// referencedName is the name that a reference gives without being fetched.
func referencedName(r *run.Run) string {
	if r.Ref.Resolver == "" {
		return r.Ref.Name
	}
	// The bundle, hub and cluster resolvers take a name, and their kind defaults to task.
	if kind, _ := r.Ref.Params.Get("kind"); r.Kind == run.PipelineRun && kind != "pipeline" {
		return ""
	}
	name, _ := r.Ref.Params.Get("name")
	return r.Params.Expander().Expand(name)
}
