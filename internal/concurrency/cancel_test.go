package concurrency_test

import (
	"fmt"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

const requested = v1alpha1.AnnotationCancelRequestedBy + "=user"

func markedAt(seconds float64) func(*run.Run) {
	return func(r *run.Run) { r.CancelMark = &run.Condition{Message: "why", LastTransitionTime: At(seconds)} }
}

func TestUsersCancelOfAWaitingRunBecomesARequest(t *testing.T) {
	held := func() Builder { return PipelineRun("a").HeldAt(1) }
	parked := func() Builder { return PipelineRun("a").Spec(run.PipelineRunPending) }
	released := func() Builder { return PipelineRun("a").Label(v1alpha1.LabelReleased + "=true") }
	const group = v1alpha1.LabelGroupPrefix + "q=hash"
	for name, tc := range map[string]struct {
		old          Builder
		asked, wants run.Status
	}{
		"a plain cancel of a held run":               {held(), run.Cancelled, run.PipelineRunPending},
		"a graceful cancel of a held run":            {held(), run.StoppedRunFinally, run.PipelineRunPending},
		"a second cancel of a held run":              {held().Annotate(requested), run.Cancelled, run.PipelineRunPending},
		"a cancel of a held run that has its mark":   {held().With(markedAt(2)), run.CancelledRunFinally, run.Cancelled},
		"a graceful cancel after a plain one":        {held().Spec(run.Cancelled), run.CancelledRunFinally, run.Cancelled},
		"a graceful cancel of a governed parked run": {parked().Label(group), run.CancelledRunFinally, run.PipelineRunPending},
		"a plain cancel of a governed parked run":    {parked().Label(group), run.Cancelled, run.PipelineRunPending},
		"a plain cancel of a released run":           {released(), run.Cancelled, run.StatusNone},
		"a graceful cancel of a released run":        {released(), run.CancelledRunFinally, run.CancelledRunFinally},
		"a graceful cancel of another parked run":    {parked(), run.CancelledRunFinally, run.CancelledRunFinally},
		"a graceful cancel of a started run":         {PipelineRun("a").StartedAt(1).Label(group), run.CancelledRunFinally, run.CancelledRunFinally},
		"a cancel of a held TaskRun":                 {TaskRun("a").HeldAt(1), run.TaskRunCancelled, run.TaskRunCancelled},
	} {
		updated := Builder{Run: tc.old.Clone()}.Spec(tc.asked).Run
		concurrency.HardenCancel(tc.old.Run, updated, "user").Apply(updated)
		if updated.SpecStatus != tc.wants || updated.Cancelling() == tc.wants.Cancels() || updated.Held() {
			t.Errorf("%s: spec.status is %q, and the annotations are %v", name, updated.SpecStatus, updated.Annotations)
		}
	}
}

func TestCopyOfACancelledRunIsCancelledOnlyIfItsSpecSaysSo(t *testing.T) {
	for status, cancelling := range map[run.Status]bool{run.CancelledRunFinally: true, run.StoppedRunFinally: true, run.StatusNone: false} {
		r := PipelineRun("a").StartedAt(-9).Spec(status).Annotate(requested).Run
		r.AsCreated(Namespace)
		// The API server may call the webhook twice.
		for pass := range 2 {
			concurrency.Admit(r, current, index("q: strategy: Queue"), At(5)).Change.Apply(r)
			if !r.Unreleased() || !r.SpecStatus.Pending() || r.Cancelling() != cancelling {
				t.Errorf("created with %q: after pass %d, spec.status is %q and the annotations are %v", status, pass+1, r.SpecStatus, r.Annotations)
			}
		}
	}
}

func TestCancelIsFinishedWhateverTheControlsSay(t *testing.T) {
	for name, tc := range map[string]struct {
		run     Builder
		control string
		want    string
	}{
		"a request takes no slot":                  {PipelineRun("a").HeldAt(1).Annotate(requested), "strategy: Queue", "[start b Cancelled a]"},
		"a request under a paused control":         {PipelineRun("a").HeldAt(1).Annotate(requested), "strategy: Queue, mode: Paused", "[Cancelled a]"},
		"a request supersedes nothing":             {PipelineRun("a").HeldAt(3).Annotate(requested), "strategy: Cancel", "[start b Cancelled a]"},
		"a request that an older usher overlooked": {PipelineRun("a").StartedAt(1).Annotate(requested), "strategy: Queue", "[Cancelled a]"},
		"a copied request on a run never held":     {PipelineRun("a").Annotate(requested), "strategy: Queue", "[]"},
		"a mark whose writer has stopped":          {PipelineRun("a").HeldAt(1).With(markedAt(50)), "strategy: Queue", "[start b Cancelled a]"},
		"a mark whose writer may still be at work": {PipelineRun("a").HeldAt(1).With(markedAt(99)), "strategy: Queue", "[start b]"},
	} {
		plan := concurrency.Schedule(snapshot(index("c: "+tc.control), tc.run, PipelineRun("b").HeldAt(2)))
		if got := fmt.Sprint(outline(plan.Actions)); got != tc.want {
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
		actions := concurrency.Schedule(snapshot(index("c: strategy: "+tc.strategy), tc.run, PipelineRun("b").HeldAt(2))).Actions
		if mark := actions[len(actions)-1].Change.Mark(tc.run.Run, At(100)); (mark != nil) != tc.marked {
			t.Errorf("%s: the mark is %+v", name, mark)
		}
	}
}
