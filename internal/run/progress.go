package run

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tekton-usher/usher/internal/apijson"
)

// Progress is what an unfinished PipelineRun's status says of its pipeline's tasks.
type Progress struct {
	// Children counts the runs that Tekton has created for each task. It lists a matrix once it has created all of it.
	Children map[string]int
	Skipped  []string
	// CustomRuns has the task of each run of a custom task, by that run's name.
	CustomRuns map[string]string
}

// Equal reports whether both say the same.
func (p Progress) Equal(other Progress) bool {
	return maps.Equal(p.Children, other.Children) && slices.Equal(p.Skipped, other.Skipped) && maps.Equal(p.CustomRuns, other.CustomRuns)
}

// storedProgress is decoded only for a run that has not finished, as few of the stored ones are.
type storedProgress struct {
	ChildReferences jsontext.Value `json:"childReferences"`
	SkippedTasks    jsontext.Value `json:"skippedTasks"`
	// The oldest Tektons list a run's children under these two, in place of the references or beside them.
	TaskRuns jsontext.Value `json:"taskRuns"`
	Runs     jsontext.Value `json:"runs"`
}

func (s *storedProgress) hasTasks() bool {
	return hasEntries(s.TaskRuns) || hasEntries(s.ChildReferences) || hasEntries(s.Runs)
}

func (s *storedProgress) progress() (p Progress) {
	type child struct {
		Kind Kind   `json:"kind"`
		Name string `json:"name"`
		Task string `json:"pipelineTaskName"`
	}
	if !s.hasTasks() && !hasEntries(s.SkippedTasks) {
		return p
	}
	var (
		children             list[child]
		skipped              list[named]
		taskRuns, customRuns map[string]child
	)
	// What is missing or malformed says that nothing has been done yet.
	_ = json.Unmarshal(s.ChildReferences, &children, apijson.Options)
	if len(children.items) == 0 {
		_ = json.Unmarshal(s.TaskRuns, &taskRuns, apijson.Options)
	}
	_ = json.Unmarshal(s.SkippedTasks, &skipped, apijson.Options)
	_ = json.Unmarshal(s.Runs, &customRuns, apijson.Options)
	p.Children, p.CustomRuns = make(map[string]int, len(children.items)), map[string]string{}
	for _, c := range children.items {
		if p.Children[c.Task]++; isCustom(c.Kind) {
			p.CustomRuns[c.Name] = c.Task
		}
	}
	for _, c := range taskRuns {
		p.Children[c.Task]++
	}
	for name, c := range customRuns {
		p.CustomRuns[name] = c.Task
	}
	for _, task := range skipped.items {
		p.Skipped = append(p.Skipped, task.Name)
	}
	return p
}
