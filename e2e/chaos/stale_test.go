package chaos_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/history"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/run"
)

// podBlinder cuts off usher's view of pods, and leaves it that of everything else.
type podBlinder struct {
	mu      sync.Mutex
	blind   bool
	watches []context.CancelFunc
}

func (p *podBlinder) wrap(apiServer http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cut := context.WithCancel(r.Context())
		defer cut()
		if strings.HasSuffix(r.URL.Path, "/v1/pods") && !p.admit(cut) {
			http.Error(w, "blinded", http.StatusServiceUnavailable)
			return
		}
		apiServer.ServeHTTP(w, r.WithContext(ctx))
	})
}

func (p *podBlinder) admit(cut context.CancelFunc) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watches = append(p.watches, cut)
	return !p.blind
}

func (p *podBlinder) set(blind bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cut := range p.watches {
		cut()
	}
	p.blind, p.watches = blind, nil
}

// After an outage of the API server, one watch may come back long before another.
func TestNoSlotIsGivenAwayOnAStaleViewOfPods(t *testing.T) {
	s := env.Space(t, Strict)
	recorder, err := history.Record(t.Context(), env.Client, s.Name)
	Must(t, err)
	s.Submit(PipelineRun("old").UserPending().Long().Annotate(sandbox.StopSeconds + "=8"))
	pods.set(true)
	defer pods.set(false)
	s.Kubectl(SetStatus("old", run.StatusNone)...)
	s.AwaitPod("old")
	s.Create(ControlManifest("one", "strategy: Queue"))
	s.Submit(PipelineRun("new"))
	s.Kubectl(SetStatus("old", run.Cancelled)...)
	s.Await("old", Cancelled)
	Eventually(t, func() error { return Unless(len(s.PodsOf("old")) == 0, "the old pod is still going") })
	pods.set(false)

	s.Await("new", Succeeded)
	if peaks, _ := recorder.History().Peaks(func(r *run.Run) string { return string(r.Kind) }); peaks[string(run.PipelineRun)] != 1 {
		t.Errorf("the peaks are %v", peaks)
	}
	s.Kubectl("delete", "pipelineruns,cc", "--all")
}
