package definition

import (
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/run"
)

// PipelineSpec is the spec of a Pipeline, or a run's inline one.
type PipelineSpec struct {
	Params  run.ParamSpecs `json:"params"`
	Tasks   []Task         `json:"tasks"`
	Finally []Task         `json:"finally"`
}

// AllTasks returns the tasks, and then the finally tasks.
func (s PipelineSpec) AllTasks() []Task {
	all := slices.Concat(s.Tasks, s.Finally)
	for i := len(s.Tasks); i < len(all); i++ {
		all[i].IsFinally = true
	}
	return all
}

// Task is one task of a pipeline: what Tekton makes its TaskRuns from.
type Task struct {
	Name string   `json:"name"`
	Ref  *TaskRef `json:"taskRef"`
	// Spec is the inline taskSpec as it was written. Inline decodes it.
	Spec jsontext.Value `json:"taskSpec"`
	// PipelineRef and PipelineSpec are a child pipeline's.
	PipelineRef  *TaskRef       `json:"pipelineRef"`
	PipelineSpec jsontext.Value `json:"pipelineSpec"`
	RunAfter     []string       `json:"runAfter"`
	When         []When         `json:"when"`
	Params       run.Params     `json:"params"`
	Workspaces   []struct {
		Name      string `json:"name"`
		Workspace string `json:"workspace"`
	} `json:"workspaces"`
	Matrix struct {
		Params  run.Params `json:"params"`
		Include []struct {
			Params run.Params `json:"params"`
		} `json:"include"`
	} `json:"matrix"`

	IsFinally bool `json:"-"`
}

// When is a condition on a task.
type When struct {
	Input    string   `json:"input"`
	Operator string   `json:"operator"`
	Values   []string `json:"values"`
	CEL      string   `json:"cel"`
}

// TaskRef is a pipeline task's reference to a Task, to a custom task or to a Pipeline.
type TaskRef struct {
	Name       string     `json:"name"`
	Kind       string     `json:"kind"`
	APIVersion string     `json:"apiVersion"`
	Resolver   string     `json:"resolver"`
	Bundle     string     `json:"bundle"`
	Params     run.Params `json:"params"`
}

// InlineTask is the part of an inline taskSpec that usher reads.
type InlineTask struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Metadata   Metadata       `json:"metadata"`
	Params     run.ParamSpecs `json:"params"`
	Steps      jsontext.Value `json:"steps"`
}

// Inline is empty for a task that has a reference.
func (t Task) Inline() (inline InlineTask) {
	_ = json.Unmarshal(t.Spec, &inline, apijson.Options) // A mistake in it is Tekton's to report.
	return inline
}

// MakesTaskRun is false for a child pipeline, and for a custom task, which Tekton knows by its having both an apiVersion and a kind.
func (t Task) MakesTaskRun() bool {
	if t.Ref != nil {
		return t.Ref.APIVersion == "" || t.Ref.Kind == ""
	}
	inline := t.Inline()
	return t.Spec.Kind() == '{' && (inline.APIVersion == "" || inline.Kind == "")
}

// LocalName is that of the Task in the run's namespace which the task refers to, or empty.
func (t Task) LocalName() string {
	if t.Ref == nil || !t.MakesTaskRun() || t.Ref.Resolver+t.Ref.Bundle != "" || t.Ref.Kind == "ClusterTask" {
		return ""
	}
	return t.Ref.Name
}

// MakesPipelineRun reports whether the task is a child pipeline.
func (t Task) MakesPipelineRun() bool { return t.PipelineRef != nil || t.PipelineSpec.Kind() == '{' }

// InlinePipeline is empty for any task but a child pipeline with an inline spec.
func (t Task) InlinePipeline() (inline PipelineSpec) {
	_ = json.Unmarshal(t.PipelineSpec, &inline, apijson.Options) // A mistake in it is Tekton's to report.
	return inline
}

// HasReference reports whether Tekton has yet to replace something in the value.
func HasReference(value string) bool { return strings.Contains(value, "$(") }

var resultReference = regexp.MustCompile(`\$\(tasks\.([-a-z0-9]+)\.(?:results|matrix)[.\[]`)

// MatrixParams are those of the matrix and of its includes.
func (t Task) MatrixParams() run.Params {
	params := slices.Clone(t.Matrix.Params)
	for _, include := range t.Matrix.Include {
		params = append(params, include.Params...)
	}
	return params
}

// After names the tasks that this one waits for: by runAfter, or by using their results.
func (t Task) After() []string {
	var texts []string
	for _, p := range slices.Concat(t.Params, t.MatrixParams()) {
		texts = append(texts, p.Value.Text)
	}
	for _, when := range t.When {
		texts = append(append(texts, when.Input, when.CEL), when.Values...)
	}
	names := slices.Clone(t.RunAfter)
	for _, text := range texts {
		for _, match := range resultReference.FindAllStringSubmatch(text, -1) {
			names = append(names, match[1])
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// IsRuledOut reports whether the run's parameters alone make one of the task's conditions false.
func (t Task) IsRuledOut(params *run.Expander) bool {
	return slices.ContainsFunc(t.When, func(when When) bool {
		input, isIn := params.Expand(when.Input), false
		for _, value := range when.Values {
			if value = params.Expand(value); HasReference(value) {
				return false
			}
			isIn = isIn || value == input
		}
		return when.CEL == "" && !HasReference(input) && isIn == (when.Operator == "notin")
	})
}
