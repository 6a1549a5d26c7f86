package concurrency_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/internal/concurrency"
	. "github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func TestSelectorTooLargeToIndexStillSelects(t *testing.T) {
	values := make([]string, 1000)
	for i := range values {
		values[i] = fmt.Sprint("v", i)
	}
	c := Controls("c: selector: {matchExpressions: [{key: k, operator: In, values: [" + strings.Join(values, ",") + "]}]}")
	for label, want := range map[string]bool{"k=v999": true, "k=other": false} {
		if got := concurrency.Assign(PipelineRun("a").Label(label).Run, Current, c).Governed(); got != want {
			t.Errorf("a run with %s is governed: %t", label, got)
		}
	}
}

func TestMistakesInLocksAreNamedByTheirFields(t *testing.T) {
	const pause = `pauses: [{schedule: "@daily", duration: 1h}]`
	for spec, want := range map[string]string{
		"strategy: Queue, slots: [a, b, a]":                           `spec.slots[2]: Duplicate value: "a"`,
		"strategy: Queue, slots: [a], limit: 1":                       "spec.slots: Forbidden: set either slots or limit",
		"strategy: Queue, slots: ['a b']":                             "spec.slots[0]: Invalid value",
		"strategy: Queue, slots: []":                                  "spec.slots: Required value",
		"strategy: Queue, slots: [" + strings.Repeat("a,", 257) + "]": "spec.slots: Too many: 257",
		"strategy: Queue, slotPer: PipelineRun":                       "spec.slotPer: Forbidden: needs runKind TaskRun",
		"strategy: Queue, runKind: TaskRun, slotPer: Run":             "spec.slotPer: Unsupported value",
		"strategy: Cancel, slots: [a]":                                "spec.slots: Forbidden: needs strategy Queue",
		"strategy: Cancel, " + pause:                                  "spec.pauses: Forbidden: needs strategy Queue",
		pause:                                                         "spec.strategy: Required value",
		`strategy: Queue, pauses: [{schedule: x, duration: 1h}]`:      "spec.pauses[0].schedule: Invalid value",
	} {
		if got := fmt.Sprint(concurrency.Compile(Resource("c", spec), At(0)).Problem); !strings.Contains(got, want) {
			t.Errorf("%.60s: got %s; want %s", spec, got, want)
		}
	}
}
