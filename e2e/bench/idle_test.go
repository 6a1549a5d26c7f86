package bench_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/simulation"
	"github.com/tekton-usher/usher/internal/units"
)

// invented is a pipeline that clones, builds for some platforms, runs some checks side by side, and pushes.
// It returns when each task ends, and the CPU time that its pods ask for.
func invented(rng *rand.Rand) (outline *peak.Outline, ends []simulation.TaskEnd, work float64) {
	outline = &peak.Outline{}
	var (
		at     time.Duration
		before []string
	)
	for _, stage := range []struct{ tasks, cpus, minutes int }{{1, 1, 1}, {1 + rng.IntN(4), 4, 8}, {1 + rng.IntN(5), 1, 5}, {1, 1, 2}} {
		began, names := at, []string(nil)
		for range stage.tasks {
			name, takes := fmt.Sprint(len(ends)), time.Duration((0.5+rng.Float64())*float64(stage.minutes)*float64(time.Minute))
			pod := peak.Resources{Requests: peak.Amounts{peak.CPU: units.Amount(stage.cpus) * units.One}}
			outline.Tasks, names = append(outline.Tasks, peak.Task{Name: name, After: before, Copies: 1, Pod: pod}), append(names, name)
			ends, at, work = append(ends, simulation.TaskEnd{Task: name, After: began + takes}), max(at, began+takes),
				work+float64(stage.cpus)*takes.Hours()
		}
		before = names
	}
	slices.SortFunc(ends, func(a, b simulation.TaskEnd) int { return int(a.After - b.After) })
	return outline, ends, work
}

// With a backlog throughout, whatever the pods do not ask for is room that the peaks leave idle.
func TestGivingBackLeavesLessRoomIdle(t *testing.T) {
	controls := concurrencytest.Controls(fmt.Sprintf("c: strategy: Queue, capacity: {cpu: %d}, requests: peak", capacity.cpu))
	idle := func(givesBack bool) float64 {
		rng, facts, allWork := rand.New(rand.NewPCG(1, 1)), concurrencytest.Current, 0.0
		var jobs []*simulation.Job
		for i := range 1000 {
			outline, ends, work := invented(rng)
			takes := ends[len(ends)-1].After
			if facts.Outline, allWork = outline, allWork+work; !givesBack {
				ends = nil
			}
			jobs = append(jobs, simulation.NewJob(runtest.PipelineRun(fmt.Sprint(i)).ArrivedAt(0).Run, takes, ends, facts, controls))
		}
		outcomes, err := simulation.Play(t.Context(), jobs, controls, func(int) {})
		Must(t, err)
		from, until := simulation.Span(outcomes)
		return 1 - allWork/(float64(capacity.cpu)*until.Sub(from).Hours())
	}
	kept, givenBack := idle(false), idle(true)
	t.Logf("%.0f%% of the CPUs are idle if each run keeps its peak, and %.0f%% if it gives back", 100*kept, 100*givenBack)
	if givenBack > kept/2 {
		t.Error("giving back does not halve the idle room")
	}
}
