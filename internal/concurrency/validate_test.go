package concurrency_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func TestTenantsSelectorHasLimitsThatItsStatusNames(t *testing.T) {
	for name, tc := range map[string]struct {
		control              string
		requirements, values int
		value, want          string
	}{
		"at both limits":             {"c", 100, 10, "v", "runs are held to the limit"},
		"too many values":            {"c", 1, 1001, "v", "it has 1001 values, and the limit is 1000"},
		"too many requirements":      {"c", 101, 1, "v", "it has 101 requirements, and the limit is 100"},
		"an admin's cluster control": {"cluster", 1, 5000, "v", "runs are held to the limit"},
		"many long mistakes":         {"c", 1, 1000, strings.Repeat("!", 1000), "Invalid value"},
	} {
		r := resource(tc.control, "strategy: Queue")
		for i := range tc.requirements {
			in := metav1.LabelSelectorRequirement{Key: fmt.Sprint("k", i), Operator: metav1.LabelSelectorOpIn, Values: slices.Repeat([]string{tc.value}, tc.values)}
			r.Spec.Selector.MatchExpressions = append(r.Spec.Selector.MatchExpressions, in)
		}
		c := concurrency.Compile(r, At(0))
		got := concurrency.Status(c, nil, concurrency.Surroundings{}, v1alpha1.ControlStatus{}, At(0)).Conditions[0].Message
		if !strings.Contains(got, tc.want) || len(fmt.Sprint(c.Problem)) > 32<<10 {
			t.Errorf("%s: the status says %.200q, and the problem has %d bytes", name, got, len(fmt.Sprint(c.Problem)))
		}
	}
}

func TestSelectorTooLargeToIndexStillSelects(t *testing.T) {
	values := make([]string, 1000)
	for i := range values {
		values[i] = fmt.Sprint("v", i)
	}
	c := index("c: selector: {matchExpressions: [{key: k, operator: In, values: [" + strings.Join(values, ",") + "]}]}")
	for label, want := range map[string]bool{"k=v999": true, "k=other": false} {
		if got := concurrency.Assign(PipelineRun("a").Label(label).Run, current, c).Governed(); got != want {
			t.Errorf("a run with %s is governed: %t", label, got)
		}
	}
}
