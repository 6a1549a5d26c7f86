package concurrency

import (
	"slices"
	"testing"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/scheduler"
)

func TestRunDeletedWhileGoingLingersBriefly(t *testing.T) {
	var v tombstones
	look := func(at float64, runs ...Builder) *scheduler.Dependents {
		none := func(string, run.Owner) *run.Run { return nil }
		dependents := scheduler.FindDependents(nil, nil, none, At(at))
		v.inform(dependents, Runs(runs...), none, At(at))
		return dependents
	}
	look(1, PipelineRun("going").StartedAt(0), PipelineRun("held").HeldAt(0))
	if s := look(2); len(s.HasActiveDependents) != 1 || !s.HasActiveDependents.Has("going") || len(s.Finished) != 1 || !s.Next.Equal(At(4)) {
		t.Errorf("just after the deletion: %+v", s)
	}
	if s := look(4); len(s.HasActiveDependents) != 0 || !s.Next.IsZero() {
		t.Errorf("after the grace: %+v", s)
	}
}

func TestRunBehindAFinalizerGetsTheSameGraceOnce(t *testing.T) {
	var v tombstones
	look := func(at float64, b Builder) bool {
		find := func(string, run.Owner) *run.Run { return b.Run }
		dependents := scheduler.FindDependents(nil, nil, find, At(at))
		v.inform(dependents, Runs(b), find, At(at))
		return dependents.HasActiveDependents.Has("a")
	}
	deleting := PipelineRun("a").StartedAt(0).With(func(r *run.Run) { r.Deleting = true })
	got := []bool{look(1, PipelineRun("a").StartedAt(0)), look(2, deleting), look(3, deleting), look(4, deleting)}
	if want := []bool{false, true, true, false}; !slices.Equal(got, want) {
		t.Errorf("second by second it lingers: %v; want %v", got, want)
	}
}

func TestRunDeletedJustAfterItsReleaseLingersBriefly(t *testing.T) {
	var v tombstones
	v.starting([]scheduler.Action{{Run: PipelineRun("a").HeldAt(0).Run, Change: concurrency.Release(), Reason: scheduler.ReasonSlotFree}})
	none := func(string, run.Owner) *run.Run { return nil }
	dependents := scheduler.FindDependents(nil, nil, none, At(1))
	if v.inform(dependents, nil, none, At(1)); !dependents.HasActiveDependents.Has("a") {
		t.Errorf("just after the deletion: %+v", dependents)
	}
}
