package chaos_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// readStaller keeps usher waiting for one read, as a busy API server does.
type readStaller struct{ next atomic.Pointer[stall] }

type stall struct {
	path   string
	resume chan struct{}
}

func (s *readStaller) wrap(apiServer http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if next := s.next.Load(); next != nil && strings.HasSuffix(r.URL.Path, next.path) && s.next.CompareAndSwap(next, nil) {
			select {
			case <-next.resume:
			case <-r.Context().Done():
			}
		}
		apiServer.ServeHTTP(w, r)
	})
}

func TestClaimIsKeptForARunThatIsStoredDuringTheLastRead(t *testing.T) {
	s := env.Space(t, Strict)
	const onCompletion = v1alpha1.AnnotationCleanup + "=OnCompletion"
	s.Control("paused", "selector: {matchLabels: {held: 'yes'}}, strategy: Queue, mode: Paused")
	// By the time usher asks for the pods, its caches have caught up with the runs.
	stalled := &stall{"/namespaces/" + s.Name + "/pods", make(chan struct{})}
	reads.next.Store(stalled)
	claim := tekton.ClaimName("", "data", s.Submit(PipelineRun("first").Template("data").Annotate(onCompletion)).UID)
	Eventually(t, func() error { return Unless(reads.next.Load() == nil, "usher has not begun to delete the claim") })
	s.Submit(PipelineRun("follow-up").Label("held=yes").Claim("data", claim))
	s.AwaitHeld("follow-up")
	close(stalled.resume)

	s.Submit(PipelineRun("later").Template("data").Annotate(onCompletion))
	s.AwaitEvent("later", "ClaimDeleted")
	kept, err := volumeapi.Claims.Get(t.Context(), env.Client, s.Name, claim)
	Must(t, err)
	Same(t, "whether the claim was deleted", kept.Terminating(), false)

	s.Kubectl(SetStatus("follow-up", run.Cancelled)...)
	s.AwaitClaims(0)
	s.Kubectl("delete", "pipelineruns,cc", "--all")
}
