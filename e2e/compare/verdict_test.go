package compare_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

// result is how one side of a case has ended, by the runs' names.
type result map[string]outcome

// outcome is a run's, with its TaskRuns that have succeeded by their task's name, and the number of its claims that are left.
type outcome struct {
	*run.Run

	tasks  map[string]int
	claims int
}

// hasEnded is also true where Tekton leaves any cancelled run that has a child pipeline, whoever has cancelled it.
func hasEnded(r *run.Run) bool {
	return r.Finished() || r.StuckCancelling()
}

// faults are the ways in which usher has left a case worse off than plain Tekton. Each run asks for the tasks in want.
func faults(c testCase, want map[string]int, plain, governed result) (found []string) {
	for _, name := range runNames {
		without, with := plain[name], governed[name]
		fault := func(format string, args ...any) { found = append(found, "run "+name+" "+fmt.Sprintf(format, args...)) }
		isSuperseded := c.supersedes() && name == "a" && strings.Contains(with.Annotations[v1alpha1.AnnotationCancelledBy], "PipelineRun b")
		switch {
		case with.Outcome == run.Succeeded && !maps.Equal(with.tasks, want) && !isSuperseded:
			fault("has succeeded with the tasks %v, and asks for %v", with.tasks, want)
		case with.Outcome == run.Succeeded && without.Outcome == run.Succeeded && with.claims < without.claims:
			fault("has %d claims left, and %d on plain Tekton", with.claims, without.claims)
		case hasEnded(with.Run) && with.Outcome != run.Succeeded && without.Outcome == run.Succeeded && !isSuperseded:
			fault("has failed with %s, and succeeds on plain Tekton: %s", with.Reason, with.Message)
		case !hasEnded(with.Run) && (without.Finished() || with.Held()):
			fault("waits with the reason %s while nothing runs", with.Reason)
		}
	}
	return found
}

func TestEachFaultIsFound(t *testing.T) {
	want := map[string]int{"work": 3}
	ended := func(how run.Outcome, tasks, claims int, cancelledBy string) outcome {
		r := &run.Run{Outcome: how, Annotations: map[string]string{v1alpha1.AnnotationCancelledBy: cancelledBy}}
		return outcome{Run: r, tasks: map[string]int{"work": tasks}, claims: claims}
	}
	good, failed := ended(run.Succeeded, 3, 1, ""), ended(run.Failed, 0, 1, "")
	superseded := ended(run.Failed, 0, 0, "superseded by PipelineRun b")
	stuck, stuckUnasked := ended(run.Unfinished, 0, 1, "superseded by PipelineRun b"), ended(run.Unfinished, 0, 1, "")
	for _, o := range []outcome{stuck, stuckUnasked} {
		o.SpecStatus, o.Reason = run.Cancelled, "PipelineRunCouldntCancel"
	}
	for _, tc := range []struct {
		control       string
		without, with outcome
		fault         string
	}{
		{"Queue", good, good, ""},
		{"Queue", failed, failed, ""},
		{"Cancel", good, superseded, ""},
		{"Queue", good, superseded, "has failed"},
		{"Cancel", good, stuck, ""},
		{"Cancel", good, stuckUnasked, "has failed"},
		{"Cancel", good, ended(run.Unfinished, 0, 1, "superseded by PipelineRun b"), "while nothing runs"},
		{"Cancel", good, failed, "has failed"},
		{"Queue", failed, ended(run.Succeeded, 1, 1, ""), "has succeeded with the tasks"},
		{"Queue", good, ended(run.Succeeded, 3, 0, ""), "has 0 claims left"},
		{"Queue", failed, ended(run.Unfinished, 0, 1, ""), "while nothing runs"},
	} {
		side := func(a outcome) result { return result{"a": a, "b": good} }
		found := strings.Join(faults(testCase{"control": tc.control}, want, side(tc.without), side(tc.with)), "; ")
		if (found == "") != (tc.fault == "") || !strings.Contains(found, tc.fault) {
			t.Errorf("got %q; want %q", found, tc.fault)
		}
	}
}
