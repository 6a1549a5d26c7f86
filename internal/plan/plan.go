// Package plan looks ahead in a pipeline: which runs Tekton will create for a PipelineRun, in which order, and which groups they will join.
//
// A task is named by its path from the root: "deploy", or "ship/deploy" for a task of the child pipeline "ship".
package plan

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
)

const (
	// unknown is a reference, so that it counts as the references to results do.
	unknown = "$(unknown)"
	// Beyond these, a child pipeline is not looked into.
	maxDepth, maxTasks = 8, 2000
)

// Plan is a PipelineRun's tasks, with those of its child pipelines.
type Plan struct {
	// Tasks leaves out custom tasks, and those that the run's parameters rule out. A child pipeline comes before its own tasks.
	Tasks []Task
	Order Order
}

// Task is one that Tekton will create a run for.
type Task struct {
	Path  string
	Run   *run.Run
	Facts concurrency.Facts
	// IsOpaque is true of a child pipeline whose tasks are not known.
	IsOpaque bool

	// matrix has the values of the matrix's parameters, for those that are written out.
	matrix map[string][]string
}

// Pipeline is what a run's children are made from.
type Pipeline struct {
	Tasks []definition.Task
	// Metadata is that of the run's taskRunSpecs, by task.
	Metadata map[string]definition.Metadata
}

// ReadStarted takes the manifest of a run whose Pipeline Tekton has stored in its status.
func ReadStarted(manifest []byte) (*run.Run, Pipeline, error) {
	var stored struct {
		Spec struct {
			TaskRunSpecs []struct {
				Task     string              `json:"pipelineTaskName"`
				Metadata definition.Metadata `json:"metadata"`
			} `json:"taskRunSpecs"`
		} `json:"spec"`
		Status struct {
			PipelineSpec definition.PipelineSpec `json:"pipelineSpec"`
		} `json:"status"`
	}
	if err := json.Unmarshal(manifest, &stored, apijson.Options); err != nil {
		return nil, Pipeline{}, err
	}
	pipeline := Pipeline{Tasks: stored.Status.PipelineSpec.AllTasks(), Metadata: map[string]definition.Metadata{}}
	for _, spec := range stored.Spec.TaskRunSpecs {
		pipeline.Metadata[spec.Task] = spec.Metadata
	}
	r, err := run.Read(manifest)
	return r, pipeline, err
}

// Lookup returns what is known of the definition that a run refers to. A Pipeline has its tasks.
type Lookup func(*run.Run) definition.Result

// Of takes the run as it is once it has started.
func Of(root *run.Run, pipeline Pipeline, facts concurrency.Facts, lookup Lookup) *Plan {
	p := &Plan{Order: Order{}}
	p.add("", root, pipeline, concurrency.Facts{NamespaceLabels: facts.NamespaceLabels, Tekton: facts.Tekton}, lookup)
	return p
}

func (p *Plan) add(prefix string, r *run.Run, pipeline Pipeline, facts concurrency.Facts, lookup Lookup) {
	parent := definition.Parent{Run: r, Expander: slices.Concat(r.Defaults, r.Params).Expander(), Unknown: unknown}
	p.Order.add(prefix, pipeline.Tasks)
	for _, written := range pipeline.Tasks {
		if !written.MakesTaskRun() && !written.MakesPipelineRun() || written.IsRuledOut(parent.Expander) {
			continue
		}
		task := Task{Path: prefix + written.Name, Run: parent.ChildFor(written, pipeline.Metadata[written.Name]), Facts: facts}
		task.matrix = matrixOf(written, parent.Expander)
		nested := written.InlinePipeline().AllTasks()
		if ref := task.Run.Ref; ref != nil && !definition.HasReference(ref.Name) {
			task.Facts.Definition = lookup(task.Run)
			if d := task.Facts.Definition.Definition; d != nil {
				nested = d.Tasks
			}
		}
		isTooLarge := strings.Count(prefix, "/") >= maxDepth || len(p.Tasks)+len(nested) > maxTasks
		task.IsOpaque = written.MakesPipelineRun() && (len(nested) == 0 || isTooLarge)
		if p.Tasks = append(p.Tasks, task); written.MakesPipelineRun() && !task.IsOpaque {
			p.add(task.Path+"/", concurrency.OnceStarted(task.Run, task.Facts), Pipeline{Tasks: nested}, facts, lookup)
		}
	}
}

// matrixOf leaves out a parameter that an include may set.
func matrixOf(task definition.Task, params *run.Expander) map[string][]string {
	if len(task.Matrix.Params) == 0 || len(task.Matrix.Include) > 0 {
		return nil
	}
	matrix := map[string][]string{}
	for _, param := range task.Matrix.Params {
		matrix[param.Name], _ = params.ExpandValue(param.Value).Items()
	}
	return matrix
}
