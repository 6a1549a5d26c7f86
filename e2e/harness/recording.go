package harness

import (
	"testing"

	"github.com/tekton-usher/usher/e2e/history"
	"github.com/tekton-usher/usher/internal/run"
)

// Recording is the history of a Space.
type Recording struct {
	*history.Recorder

	tb testing.TB
}

// Record starts recording, until the test ends.
func (s *Space) Record() Recording {
	s.tb.Helper()
	recorder, err := history.Record(s.tb.Context(), s.Client, s.Name)
	Must(s.tb, err)
	return Recording{recorder, s.tb}
}

// AwaitAllEnded returns the history once n PipelineRuns have been seen and every run has ended.
func (r Recording) AwaitAllEnded(n int) (h history.History) {
	r.tb.Helper()
	Within(r.tb, 3**Patience, func() error {
		h = r.History()
		seen := map[string]bool{}
		for _, event := range h {
			if event.Run != nil && event.Run.Kind == run.PipelineRun {
				seen[string(event.Run.UID)] = true
			}
		}
		return Unless(len(seen) >= n && h.Unfinished() == 0, "%d of %d runs seen, %d unfinished", len(seen), n, h.Unfinished())
	})
	return h
}

// ByLabel groups the runs of one kind by a label.
func ByLabel(kind run.Kind, key string) history.GroupOf {
	return func(r *run.Run) string {
		if r.Kind != kind {
			return ""
		}
		return r.Labels[key]
	}
}
