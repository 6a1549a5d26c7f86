package definition

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/run"
)

// PipelineSpec is the spec of a Pipeline, or a run's inline one.
type PipelineSpec struct {
	Tasks   []Task `json:"tasks"`
	Finally []Task `json:"finally"`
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
	Spec       jsontext.Value `json:"taskSpec"`
	Params     run.Params     `json:"params"`
	Workspaces []struct {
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

// TaskRef is a pipeline task's reference to a Task, or to a custom task.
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
