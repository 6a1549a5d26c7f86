package waiting_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/concurrency"
	. "github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/waiting"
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
		r := Resource(tc.control, "strategy: Queue")
		for i := range tc.requirements {
			in := metav1.LabelSelectorRequirement{
				Key: fmt.Sprint("k", i), Operator: metav1.LabelSelectorOpIn, Values: slices.Repeat([]string{tc.value}, tc.values),
			}
			r.Spec.Selector.MatchExpressions = append(r.Spec.Selector.MatchExpressions, in)
		}
		c := concurrency.Compile(r, At(0))
		got := waiting.Status(c, nil, waiting.Surroundings{}, v1alpha1.ControlStatus{}, At(0)).Conditions[0].Message
		if !strings.Contains(got, tc.want) || len(fmt.Sprint(c.Problem)) > 32<<10 {
			t.Errorf("%s: the status says %.200q, and the problem has %d bytes", name, got, len(fmt.Sprint(c.Problem)))
		}
	}
}

func TestStatusListsTheBusiestGroupsOnlyInANamespace(t *testing.T) {
	var runs []Builder
	for group := range 12 {
		for i := range group + 1 {
			runs = append(runs, PipelineRun(fmt.Sprint(group, "-", i)).HeldAt(1).Label(fmt.Sprint("g=", group)))
		}
	}
	for name, listed := range map[string]int{"q": 10, "cluster": 0} {
		c := clustertest.New(t, name+": strategy: Queue, groupBy: [g]")
		for _, b := range runs {
			c.Store(b.Clone())
		}
		c.Settle()
		status := c.Status(name)
		if status.Running != 12 || status.Waiting != 66 || len(status.Groups) != listed || listed > 0 && status.Groups[0].Key != "g=11" {
			t.Errorf("%s: %+v", name, status)
		}
	}
}
