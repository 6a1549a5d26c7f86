package concurrency_test

import (
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	. "github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

const (
	kueue     = "kueue.x-k8s.io/queue-name=q"
	holdLabel = v1alpha1.LabelHeld + "=true"
)

func TestOnlyUshersOwnPendingBecomesAHoldAtCreation(t *testing.T) {
	for name, tc := range map[string]struct {
		run    Builder
		parked bool
	}{
		"a copy of a held run is held anew":                 {PipelineRun("a").HeldAt(-9), false},
		"a copy that Kueue has made Pending is left to it":  {PipelineRun("a").HeldAt(-9).Label(kueue), true},
		"a hold label without an arrival was never a hold":  {PipelineRun("a").Label(holdLabel).Spec(run.PipelineRunPending), true},
		"Kueue's label without its Pending evades no limit": {PipelineRun("a").Label(kueue), false},
	} {
		r := tc.run.Run
		r.AsCreated(Namespace, run.ByUser)
		// The API server may call the webhook twice.
		for pass := range 2 {
			concurrency.Admit(r, Current, Controls("q: strategy: Queue"), At(5)).Change.Apply(r)
			if r.UserPending() != tc.parked || r.Held() == tc.parked {
				t.Errorf("%s: after pass %d, spec.status is %q and the labels are %v", name, pass+1, r.SpecStatus, r.Labels)
			}
		}
	}
}

func TestHoldLabelThatComesWithAnUpdateIsDropped(t *testing.T) {
	parked := func() Builder { return PipelineRun("a").ArrivedAt(0).Label(kueue).Spec(run.PipelineRunPending) }
	arrived := func(seconds float64) string { return v1alpha1.AnnotationArrived + "=" + run.ArrivalStamp(At(seconds)) }
	for name, tc := range map[string]struct {
		updated Builder
		dropped bool
	}{
		"the copy is applied again":                  {parked().Annotate(arrived(-9)).Label(holdLabel), true},
		"someone adds the label":                     {parked().Label(holdLabel), true},
		"usher's first pass held it as Kueue let go": {parked().Annotate(arrived(5)).Label(holdLabel), false},
	} {
		if got := !concurrency.DropCopiedHold(parked().Run, tc.updated.Run).IsZero(); got != tc.dropped {
			t.Errorf("%s: dropped is %t", name, got)
		}
	}
}

func TestOwnHoldSurvivesASecondPassOnAReplicaWhoseClockIsBehind(t *testing.T) {
	old, updated := PipelineRun("a").ArrivedAt(60).Spec(run.PipelineRunPending).Run, PipelineRun("a").ArrivedAt(60).Run
	concurrency.Admit(updated, Current, Controls("q: strategy: Queue"), concurrency.NextArrival(old, At(5))).Change.Apply(updated)
	concurrency.DropCopiedHold(old, updated).Apply(updated)
	if !updated.Held() {
		t.Errorf("spec.status is %q and the labels are %v", updated.SpecStatus, updated.Labels)
	}
}
