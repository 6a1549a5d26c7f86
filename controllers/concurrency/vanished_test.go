package concurrency

import (
	"testing"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func TestRunDeletedWhileGoingLingersBriefly(t *testing.T) {
	var v vanished
	look := func(at float64, runs ...Builder) *concurrency.Survey {
		none := func(string, run.Owner) *run.Run { return nil }
		survey := concurrency.TakeSurvey(nil, nil, none, At(at))
		v.inform(survey, Runs(runs...), none, At(at))
		return survey
	}
	look(1, PipelineRun("going").StartedAt(0), PipelineRun("held").HeldAt(0))
	if s := look(2); len(s.Lingering) != 1 || !s.Lingering.Has("going") || len(s.Finished) != 1 || !s.Next.Equal(At(4)) {
		t.Errorf("just after the deletion: %+v", s)
	}
	if s := look(4); len(s.Lingering) != 0 || !s.Next.IsZero() {
		t.Errorf("after the grace: %+v", s)
	}
}
