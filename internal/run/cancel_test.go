package run_test

import (
	"encoding/json"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/run/runtest"
)

// Pipelines-as-Code takes the first condition for the verdict, and crashes on a run that has conditions and no Succeeded.
func TestMarkComesFirstAndKeepsTheSucceededCondition(t *testing.T) {
	const unknown = `"conditions":[{"type":"Succeeded","status":"Unknown","reason":"Any"}]`
	for name, status := range map[string]string{
		"Tekton has not seen the run": ``,
		"it is pending":               `,"status":{` + unknown + `}`,
		"it has started":              `,"status":{"startTime":"2026-01-01T00:00:00Z",` + unknown + `}`,
	} {
		manifest := []byte(`{"kind":"PipelineRun","metadata":{"uid":"a","resourceVersion":"1"},"spec":{}` + status + `}`)
		r, _ := run.Read(manifest)
		var change run.Change
		change.MarkFirst("superseded")
		ops, _ := jsonpatch.DecodePatch(patch.Encode(run.MarkPatch(r, change.Mark(r, runtest.At(0)))))
		marked, err := ops.Apply(manifest)
		var stored struct {
			Status struct{ Conditions run.Conditions }
		}
		if err != nil || json.Unmarshal(marked, &stored) != nil {
			t.Fatalf("%s: %s, %v", name, marked, err)
		}
		got := stored.Status.Conditions
		if len(got) != 2 || got[0].Outcome() != run.Failed || got.Succeeded() != 1 || got[1].Outcome() != run.Unfinished {
			t.Errorf("%s: the conditions are %+v", name, got)
		}
	}
}
