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
