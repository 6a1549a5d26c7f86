package intake_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

// Runs come a few tenths of a second apart, with random UIDs.
// The webhook misses some, and the controller may have started after the first few.
func TestRunIsCancelledOnlyForANewerOne(t *testing.T) {
	outer := t
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(2, 5).Draw(t, "runs")
		unwatched := rapid.IntRange(0, n).Draw(t, "unwatched")
		c, at := found(outer, []string{"c: strategy: Cancel"}), 1.0
		for i := range n {
			at += rapid.SampledFrom([]float64{0.05, 0.3, 0.7}).Draw(t, "gap")
			b := PipelineRun(fmt.Sprint(i)).StartedAt(at)
			b.UID = types.UID(fmt.Sprint(rapid.IntRange(0, 9).Draw(t, "uid"), i))
			if rapid.Bool().Draw(t, "missed") {
				delete(b.Annotations, v1alpha1.AnnotationArrived)
			}
			if i < unwatched {
				c.StoreUnwatched(b.Run)
			} else {
				c.Store(b.Run)
			}
		}
		cancels := outline(c)
		if slices.Contains(cancels, fmt.Sprint("Cancelled ", n-1)) {
			t.Fatalf("the newest run is cancelled: %q", cancels)
		}
		if unwatched == 0 && len(cancels) != n-1 {
			t.Fatalf("the order is known, and yet the writes are %q", cancels)
		}
	})
}

func TestRunThatItsCreatorStartsInAnOutageArrivesAnew(t *testing.T) {
	unstamped := func(b Builder) Builder {
		delete(b.Annotations, v1alpha1.AnnotationArrived)
		return b
	}
	parked := func() Builder { return PipelineRun("parked").ArrivedAt(1.1).Spec(run.PipelineRunPending) }
	start := func(s *clustertest.Cluster, at float64) {
		s.Clock.SetTime(At(at))
		s.Store(s.Copy("parked").Spec(run.StatusNone).With(func(r *run.Run) { r.Started = At(at).Truncate(time.Second) }).Run)
	}
	for name, tc := range map[string]struct {
		parked, other Builder
		startedAt     float64
	}{
		"both were created in the outage": {unstamped(parked()), unstamped(PipelineRun("other").StartedAt(1.2)), 4},
		"both were created before it":     {parked(), PipelineRun("other").StartedAt(2), 4},
		"all happens within a second":     {unstamped(parked()), unstamped(PipelineRun("other").StartedAt(1.2)), 1.3},
	} {
		t.Run(name, func(t *testing.T) {
			s := clustertest.New(t, "c: strategy: Cancel")
			s.Store(tc.parked.Run)
			s.Store(tc.other.Run)
			s.Want()
			start(s, tc.startedAt)
			s.Want("-other")
		})
	}

	t.Run("a later run supersedes it", func(t *testing.T) {
		s := clustertest.New(t, "c: strategy: Cancel")
		s.Store(parked().Run)
		start(s, 4.1)
		s.Store(unstamped(PipelineRun("later").StartedAt(4.2)).Run)
		s.Want("-parked")
	})

	t.Run("a watch that lags does not let it cancel a later run", func(t *testing.T) {
		s := clustertest.New(t, "c: strategy: Cancel")
		s.Store(parked().Run)
		start(s, 20)
		s.Store(PipelineRun("later").StartedAt(5).Run)
		s.Want()
	})
}

func FuzzStamps(f *testing.F) {
	f.Add("2026-01-01T00:00:01.5Z", "7", "6225be022636c7cb7f18")
	f.Add("9999-12-31T23:59:59+23:59", "99999999999999999999", "\x1b[2J")
	controls := []string{"q: strategy: Queue, queue: {order: Priority, timeout: 2562047h}"}
	f.Fuzz(func(t *testing.T, arrived, priority, hash string) {
		stamped := func(b Builder) Builder {
			return b.Annotate(v1alpha1.AnnotationArrived+"="+arrived, v1alpha1.AnnotationPriority+"="+priority).
				Label(v1alpha1.LabelGroupPrefix + "q=" + hash)
		}
		got := outline(found(t, controls, stamped(PipelineRun("a").HeldAt(1)), PipelineRun("b").HeldAt(2)))
		if len(got) != 1 || !strings.HasPrefix(got[0], "start ") {
			t.Errorf("got %q; want one of two runs started", got)
		}
		started := stamped(PipelineRun("a").StartedAt(1))
		if got := outline(found(t, controls, started, PipelineRun("b").HeldAt(2))); len(got) > 0 {
			t.Errorf("got %q; want the group full", got)
		}
		if at := started.Arrived(); at.Sub(started.Created).Abs() > 3*time.Minute {
			t.Errorf("a run that started at once arrived at %s", at)
		}
	})
}
