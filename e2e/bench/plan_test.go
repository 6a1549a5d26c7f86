package bench_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// planner plans a group with one free slot. The runs come in another order each time, as they do from a cache.
func planner(b *testing.B, waiting int) func() {
	b.Helper()
	control := &concurrency.Resource{}
	control.Namespace, control.Name, control.Spec.Strategy = runtest.Namespace, "queue", v1alpha1.StrategyQueue
	snapshot := scheduler.Snapshot{Now: runtest.At(float64(waiting)), Index: concurrency.NewIndex(concurrency.Compile(control, runtest.At(0)))}
	for i := range waiting {
		r := runtest.PipelineRun(fmt.Sprint("run-", i)).HeldAt(float64(i)).Run
		snapshot.Runs = append(snapshot.Runs, scheduler.NewRunInfo(r, concurrency.Assign(r, concurrency.Facts{}, snapshot.Index)))
	}
	// The processor would learn the branches of sorting one short order by heart.
	orders, rng, calls := make([][]*scheduler.RunInfo, 64), rand.New(rand.NewPCG(1, 1)), 0
	for i := range orders {
		rng.Shuffle(waiting, reflect.Swapper(snapshot.Runs))
		orders[i] = slices.Clone(snapshot.Runs)
	}
	return func() {
		calls++
		snapshot.Runs = orders[calls%len(orders)]
		if plan := scheduler.Schedule(snapshot); len(plan.Actions) != 1 || plan.Actions[0].Run.Name != "run-0" {
			b.Fatalf("the plan is %v", plan.Actions)
		}
	}
}

func BenchmarkPlanning(b *testing.B) {
	took := inTurns(planner(b, 10_000), planner(b, 1_000))
	within("planning: 10,000 / 1,000 waiting", took[0], took[1], 15)
}
