package intake_test

import (
	"fmt"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

const requested = v1alpha1.AnnotationCancelRequestedBy + "=user"

func markedAt(seconds float64) func(*run.Run) {
	return func(r *run.Run) {
		r.CancelMark = &run.Condition{Type: v1alpha1.ConditionAdmitted, Message: "why", LastTransitionTime: At(seconds)}
	}
}

func TestCancelIsFinishedWhateverTheControlsSay(t *testing.T) {
	for name, tc := range map[string]struct {
		run     Builder
		control string
		want    string
	}{
		"a request takes no slot": {PipelineRun("a").HeldAt(1).Annotate(requested), "strategy: Queue", "[start b Cancelled a]"},
		"a request under a paused control": {
			PipelineRun("a").HeldAt(1).Annotate(requested), "strategy: Queue, mode: Paused", "[Cancelled a]",
		},
		"a request supersedes nothing":             {PipelineRun("a").HeldAt(3).Annotate(requested), "strategy: Cancel", "[start b Cancelled a]"},
		"a request that an older usher overlooked": {PipelineRun("a").StartedAt(1).Annotate(requested), "strategy: Queue", "[Cancelled a]"},
		"a copied request on a run never held":     {PipelineRun("a").Annotate(requested), "strategy: Queue", "[]"},
		"a mark whose writer has stopped":          {PipelineRun("a").HeldAt(1).With(markedAt(50)), "strategy: Queue", "[start b Cancelled a]"},
		"a mark whose writer may still be at work": {PipelineRun("a").HeldAt(1).With(markedAt(99)), "strategy: Queue", "[start b]"},
	} {
		c := found(t, []string{"c: " + tc.control}, tc.run, PipelineRun("b").HeldAt(2))
		if got := fmt.Sprint(outline(c)); got != tc.want {
			t.Errorf("%s: got %s; want %s", name, got, tc.want)
		}
	}
}

func TestPlainCancelIsMarkedFirstWhereItCouldReadAsASuccess(t *testing.T) {
	const pipelinesAsCode = "app.kubernetes.io/managed-by=pipelinesascode.tekton.dev"
	for name, tc := range map[string]struct {
		run      Builder
		strategy string
		marked   bool
	}{
		"a held run":                         {PipelineRun("a").HeldAt(1), "GracefullyCancel", true},
		"a started run of Pipelines-as-Code": {PipelineRun("a").StartedAt(1).Label(pipelinesAsCode), "Cancel", true},
		"the same, cancelled gracefully":     {PipelineRun("a").StartedAt(1).Label(pipelinesAsCode), "GracefullyCancel", false},
		"another started run":                {PipelineRun("a").StartedAt(1), "Cancel", false},
	} {
		c := found(t, []string{"c: strategy: " + tc.strategy}, tc.run, PipelineRun("b").HeldAt(2))
		if outline(c); !c.Run("a").SpecStatus.Cancels() || (c.Run("a").CancelMark != nil) != tc.marked {
			t.Errorf("%s: the run has spec.status %q, and the mark %+v", name, c.Run("a").SpecStatus, c.Run("a").CancelMark)
		}
	}
}
