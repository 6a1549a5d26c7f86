package run_test

import (
	"testing"

	"github.com/tekton-usher/usher/internal/run"
)

func TestProgressIsReadFromTheStatus(t *testing.T) {
	const children = `"childReferences": [{"kind": "TaskRun", "name": "r-a-0", "pipelineTaskName": "a"},
		{"kind": "TaskRun", "name": "r-a-1", "pipelineTaskName": "a"}, {"kind": "CustomRun", "name": "r-b", "pipelineTaskName": "b"}]`
	const embedded = `"taskRuns": {"r-a-0": {"pipelineTaskName": "a", "status": {"podName": "p"}}}`
	for status, want := range map[string]struct {
		progress run.Progress
		hasTasks bool
	}{
		``:                                {},
		`"childReferences": []`:           {},
		embedded:                          {run.Progress{Children: map[string]int{"a": 1}}, true},
		`"skippedTasks": [{"name": "c"}]`: {progress: run.Progress{Skipped: []string{"c"}}},
		`"runs": {"r-b": {"pipelineTaskName": "b"}}`: {run.Progress{CustomRuns: map[string]string{"r-b": "b"}}, true},
		children:                   {run.Progress{Children: map[string]int{"a": 2, "b": 1}, CustomRuns: map[string]string{"r-b": "b"}}, true},
		children + ", " + embedded: {run.Progress{Children: map[string]int{"a": 2, "b": 1}, CustomRuns: map[string]string{"r-b": "b"}}, true},
		children + `, "conditions": [{"type": "Succeeded", "status": "True"}]`: {hasTasks: true},
	} {
		r, err := run.Read([]byte(`{"apiVersion": "tekton.dev/v1", "kind": "PipelineRun", "status": {` + status + `}}`))
		if err != nil {
			t.Fatal(err)
		}
		if !r.Progress.Equal(want.progress) || r.HasTasks != want.hasTasks {
			t.Errorf("{%s}: got %+v and %t, want %+v", status, r.Progress, r.HasTasks, want)
		}
	}
}
