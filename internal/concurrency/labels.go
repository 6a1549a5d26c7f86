package concurrency

import (
	"cmp"
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tektoncd/pipeline/pkg/names"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Facts are what a run's assignment depends on, besides the run and the controls.
type Facts struct {
	NamespaceLabels map[string]string
	Tekton          tekton.Settings
	// Definition is what is known of the Pipeline or Task that the run refers to.
	Definition definition.Result
	// Above are the groups in which the runs above a child PipelineRun have their slots.
	Above []Membership
	// GatesMissedRuns is true where the chart's policies keep a run that the webhook has missed from creating tasks.
	GatesMissedRuns bool
	// HasComputeQuota is true if a ResourceQuota of the namespace counts what pods ask for.
	HasComputeQuota bool
	// Outline is the run's, under a control that NeedsOutline. Done are those of its tasks that need nothing more.
	Outline *peak.Outline
	Done    sets.Set[string]
}

// inherited is what the run will get from its definition. It is empty where that is not known.
func (f Facts) inherited() *definition.Definition {
	return cmp.Or(f.Definition.Definition, noDefinition)
}

var noDefinition = &definition.Definition{}

// awaitsDefinition reports whether the run's groups have to wait for its Pipeline or Task. Where usher has failed to fetch a Pipeline,
// they wait for Tekton to try. A TaskRun has no gate to wait at, so it makes do with what it has.
func awaitsDefinition(r *run.Run, facts Facts) bool {
	isLeftToTekton := facts.Definition.State == definition.Failed && r.Kind == run.PipelineRun && definition.IsRemote(r)
	return definition.IsNeeded(r) && (facts.Definition.State == definition.Loading || isLeftToTekton)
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
	maps.Copy(future, facts.inherited().Labels)
	maps.Copy(future, r.Labels)
	if name := definitionName(r, facts); name != "" {
		future[nameLabel(r.Kind)] = name
	}
	return future
}

// OnceStarted returns the run with the labels, annotations and defaults that Tekton will give it from its Pipeline or Task.
func OnceStarted(r *run.Run, facts Facts) *run.Run {
	started := r.Clone()
	started.Labels = FutureLabels(r, facts)
	if d := facts.Definition.Definition; d != nil {
		started.Annotations, started.Defaults = definition.Merged(d.Annotations, r.Annotations), d.Defaults
	}
	return started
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
	case r.Ref != nil && facts.Definition.State == definition.Known:
		return facts.inherited().Name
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
