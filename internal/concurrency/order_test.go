package concurrency_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

// Runs come a few tenths of a second apart, with random UIDs. The webhook misses some, and the controller may have started after the first few.
func TestRunIsCancelledOnlyForANewerOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(2, 5).Draw(t, "runs")
		unwatched := rapid.IntRange(0, n).Draw(t, "unwatched")
		w, at, next := snapshot(index("c: strategy: Cancel")), 1.0, concurrency.Creation{Sequence: 1}
		for i := range n {
			at += rapid.SampledFrom([]float64{0.05, 0.3, 0.7}).Draw(t, "gap")
			b := PipelineRun(fmt.Sprint(i)).StartedAt(at)
			b.UID = types.UID(fmt.Sprint(rapid.IntRange(0, 9).Draw(t, "uid"), i))
			if rapid.Bool().Draw(t, "missed") {
				delete(b.Annotations, v1alpha1.AnnotationArrived)
			}
			info := concurrency.NewRunInfo(b.Run, concurrency.Assign(b.Run, current, w.Index))
			if i >= unwatched {
				info.SetCreation(next)
				next = next.Next(b.Run)
			}
			w.Runs = append(w.Runs, info)
		}
		actions := concurrency.Schedule(w).Actions
		for _, action := range actions {
			if action.Run.Name == fmt.Sprint(n-1) {
				t.Fatalf("the newest run is cancelled: %s", action.Message)
			}
		}
		if unwatched == 0 && len(actions) != n-1 {
			t.Fatalf("the order is known, and yet the plan is %v", outline(actions))
		}
	})
}
