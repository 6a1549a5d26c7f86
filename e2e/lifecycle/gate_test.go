package lifecycle_test

import (
	"testing"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/run"
)

// atGate makes a namespace with a run named "missed", which a paused control holds at its gate.
func atGate(t *testing.T) *Space {
	t.Helper()
	s := env.Space(t)
	s.Control("one", "strategy: Queue, mode: Paused")
	env.AwaitGate(t)
	env.Scale(t, "webhook", 0)
	s.Submit(PipelineRun("missed"))
	env.Scale(t, "webhook", 2)
	s.Await("missed", State{Name: "reached its gate", Reached: (*run.Run).Held})
	return s
}

func TestRulesExclusionsCoverTheGate(t *testing.T) {
	const rule = "webhook.rules.pipelineRuns."
	t.Cleanup(func() { env.Install(t) })
	for name, values := range map[string]string{
		"an objectSelector": rule + "objectSelector.matchLabels.ci=usher",
		"matchConditions":   rule + "matchConditions[0].name=ci," + rule + "matchConditions[0].expression=object.metadata.name != 'left-out'",
	} {
		t.Run(name, func(t *testing.T) {
			env.Install(t, "--set", values)
			s := env.Space(t)
			s.Control("one", "strategy: Queue, mode: Paused")
			env.Down(t, "controller")
			s.Await(s.Submit(PipelineRun("left-out")).Name, Succeeded)
		})
	}
}
