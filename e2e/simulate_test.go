package e2e_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/cli/simulate"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/run"
)

// timeBetweenRuns is how long none of the runs was going, from the first arrival on.
// A replay hands a slot on at once. Beside the other scenarios, Tekton can take ten seconds to look at a run.
func timeBetweenRuns(runs []*run.Run, until time.Time) (idle time.Duration) {
	const step = 100 * time.Millisecond
	first := slices.MinFunc(runs, func(a, b *run.Run) int { return a.Arrived().Compare(b.Arrived()) })
	for at := first.Arrived(); at.Before(until); at = at.Add(step) {
		if !slices.ContainsFunc(runs, func(r *run.Run) bool { return !at.Before(r.Started) && at.Before(r.Completed) }) {
			idle += step
		}
	}
	return idle
}

func TestReplayUnderTheSameControlGivesTheRealOrderAndWaits(t *testing.T) {
	const spec = "strategy: Queue, capacity: {tokens: 3}, queue: {order: Priority}"
	s := space(t, Strict)
	recording := s.Record()
	s.Control("tokens", spec)
	// Stored times are whole seconds, so the waits must be long beside one.
	of := func(name string, seconds float64, tokens, priority string) *Builder {
		return PipelineRun(name).Seconds(seconds).Annotate(v1alpha1.AnnotationRequestPrefix+"tokens="+tokens,
			v1alpha1.AnnotationPriority+"="+priority)
	}
	s.AwaitPod(s.Submit(of("first", 100, "3", "0")).Name)
	s.Submit(of("large", 1, "3", "0"), of("small", 5, "1", "0"), of("urgent", 15, "2", "9"))
	var order []string
	waits := map[string]time.Duration{}
	events := recording.AwaitAllEnded(4)
	ended := List(s, cluster.PipelineRuns)
	for _, event := range events {
		if r := event.Run; r != nil && !r.IsChild() && r.Released() && !slices.Contains(order, r.Name) {
			order, waits[r.Name] = append(order, r.Name), event.At.Sub(r.Arrived())-timeBetweenRuns(ended, event.At)
		}
	}

	control, history := filepath.Join(t.TempDir(), "control.yaml"), filepath.Join(t.TempDir(), "runs.yaml")
	Must(t, os.WriteFile(control, []byte(ControlManifest("tokens", spec)), 0o600))
	Must(t, os.WriteFile(history, []byte(s.Kubectl("get", "pipelineruns.v1beta1.tekton.dev", "-o", "yaml").Stdout), 0o600))
	for _, source := range [][]string{{"--since=1h", s.User("viewer", "view")}, {"--history", history}} {
		var report simulate.Report
		out := s.Usher(append([]string{"simulate", "-f", control, "-v", "-o", "json"}, source...)...)
		if err := json.Unmarshal([]byte(out.Stdout), &report); err != nil {
			t.Fatalf("%v: %s", err, out.Stderr)
		}
		// Two runs start in one decision, and their writes may be stored in either order.
		runs := report.Plays[0].Runs
		startOf := func(name string) time.Time {
			return runs[slices.IndexFunc(runs, func(r simulate.Run) bool { return r.Name == name })].Started
		}
		if !slices.IsSortedFunc(order, func(a, b string) int { return startOf(a).Compare(startOf(b)) }) || order[3] != "large" {
			t.Errorf("the real order is %s, and the replay has %+v", strings.Join(order, " "), runs)
		}
		for _, r := range runs[1:] {
			if played := r.Started.Sub(r.Arrived); math.Abs(played.Seconds()/waits[r.Name].Seconds()-1) > 0.1 {
				t.Errorf("%s has waited %s, and %s in the replay", r.Name, waits[r.Name], played)
			}
		}
	}
}
