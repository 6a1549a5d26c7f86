package concurrency_test

import (
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	. "github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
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
		"a graceful cancel of a started run": {
			PipelineRun("a").StartedAt(1).Label(group), run.CancelledRunFinally, run.CancelledRunFinally,
		},
		"a cancel of a held TaskRun": {TaskRun("a").HeldAt(1), run.TaskRunCancelled, run.TaskRunCancelled},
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
		r.AsCreated(Namespace, run.ByUser)
		// The API server may call the webhook twice.
		for pass := range 2 {
			concurrency.Admit(r, Current, Controls("q: strategy: Queue"), At(5)).Change.Apply(r)
			if !r.Unreleased() || !r.SpecStatus.Pending() || r.Cancelling() != cancelling {
				t.Errorf("created with %q: after pass %d, spec.status is %q and the annotations are %v", status, pass+1, r.SpecStatus, r.Annotations)
			}
		}
	}
}

func TestCancelOfARunThatUsherHasStartedIsKept(t *testing.T) {
	released := func() Builder { return PipelineRun("a").Label(v1alpha1.LabelReleased + "=true") }
	for name, tc := range map[string]struct {
		old          Builder
		asked, wants run.Status
	}{
		"a cancel is cleared":              {released().Spec(run.Cancelled), run.StatusNone, run.Cancelled},
		"a graceful one is cleared":        {released().Spec(run.StoppedRunFinally), run.StatusNone, run.StoppedRunFinally},
		"a graceful one is made plain":     {released().Spec(run.StoppedRunFinally), run.Cancelled, run.Cancelled},
		"usher has never governed the run": {PipelineRun("a").Spec(run.Cancelled), run.StatusNone, run.StatusNone},
	} {
		updated := Builder{Run: tc.old.Clone()}.Spec(tc.asked).Run
		change := concurrency.KeepCancel(tc.old.Run, updated)
		if change.Apply(updated); updated.SpecStatus != tc.wants {
			t.Errorf("%s: spec.status is %q; want %q", name, updated.SpecStatus, tc.wants)
		}
	}
}
