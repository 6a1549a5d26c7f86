package chaos_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/tekton-usher/usher/e2e/harness"
)

// listCounter counts how usher's caches of controls are filled. It can play an API server that does not stream lists.
type listCounter struct {
	streamed, paged atomic.Int64
	refuseStreams   atomic.Bool
}

func (l *listCounter) wrap(apiServer http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query, ofControls := r.URL.Query(), strings.HasSuffix(r.URL.Path, "/v1alpha1/concurrencycontrols")
		// A live read names a namespace, and the question for the latest version has a limit of 1.
		ofControls = ofControls && query.Get("limit") != "1"
		switch streams := query.Has("sendInitialEvents"); {
		case streams && l.refuseStreams.Load():
			http.Error(w, "sendInitialEvents is forbidden for watch", http.StatusUnprocessableEntity)
			return
		case streams && ofControls:
			l.streamed.Add(1)
		case ofControls && !query.Has("watch"):
			l.paged.Add(1)
		}
		apiServer.ServeHTTP(w, r)
	})
}

// Kubernetes 1.34 streams a list as the start of a watch. An older one, or one with an old etcd, refuses that.
func TestQueueSurvivesARestartWhetherListsAreStreamedOrNot(t *testing.T) {
	for _, streams := range []bool{false, true} {
		s := env.Space(t, Strict)
		s.Control("one", "strategy: Queue")
		s.Submit(PipelineRun("running").Long(), PipelineRun("held"))
		s.AwaitPod("running")
		up := env.Down(t, "controller")
		lists.refuseStreams.Store(!streams)
		lists.streamed.Store(0)
		lists.paged.Store(0)
		up()
		Same(t, "whether a list was streamed", lists.streamed.Load() > 0, streams)
		Same(t, "whether a list was paged", lists.paged.Load() > 0, !streams)

		s.Submit(PipelineRun("last"))
		s.AwaitHeld("last")
		Same(t, "whether the run from before the restart is held", s.Get("held").Held(), true)
		s.EndPod("running")
		s.Await("last", Succeeded)
		s.Kubectl("delete", "pipelineruns,cc", "--all")
	}
}
