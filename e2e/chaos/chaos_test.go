// Package chaos_test runs a mixed workload while things break, and then checks
// usher's invariants against the whole watch history.
//
// The seed fixes the runs and the order of the faults. How they interleave is up to the machine.
package chaos_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/history"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

var (
	runs = flag.Int("runs", 100, "how many runs to submit at least")
	seed = flag.Uint64("seed", 1, "chooses the runs and the faults")

	env     *Cluster
	replies replyDropper
	pods    podBlinder
	lists   listCounter
	reads   readStaller
)

const (
	// lag covers an outage of the API server and a change of leader.
	lag = 45 * time.Second
	// workTime is for the cancels that have piled up in several of those.
	workTime = 30 * time.Second
	// pace is about what two cores get through. A short soak is slower, since its runs have to last until each fault has been tried.
	pace, shortest = 600 * time.Millisecond, 120 * time.Second
)

func TestMain(m *testing.M) {
	intercept := func(apiServer http.Handler) http.Handler {
		return reads.wrap(lists.wrap(replies.wrap(pods.wrap(apiServer))))
	}
	os.Exit(Main(m, &env, sandbox.Options{Intercept: intercept}, func(ctx context.Context, c *Cluster) error {
		// In a long soak the CA is replaced too.
		return c.InstallUsher(ctx, "--set", "certificates.lifetime=5m,certificates.caLifetime=8m")
	}))
}

// soak is the state that the workload and the faults share.
type soak struct {
	t *testing.T
	// steady keep their controls, so that no allowance for an edit hides a breach. edited do not.
	steady, edited []*Space
	origin         *origin.Origin
	recorder       *history.Recorder
	untriedFaults  atomic.Int64
	// These have the runs of replaceNode, submitBacklogs and restoreClaim, which others counts.
	upgrades, backlogs, backups *Space
	others                      atomic.Int64
	apart                       sync.Mutex

	// users are those who cancel, delete and un-park their runs later.
	users sync.WaitGroup
	// The goroutine that breaks processes writes these.
	unanswered, stalled []history.Span
	stalledLock         sync.Mutex
}

// cancelTerms say how late a cancel may be, after the faults so far.
func (s *soak) cancelTerms() history.Terms {
	s.stalledLock.Lock()
	defer s.stalledLock.Unlock()
	return history.Terms{Lag: lag, Stalled: s.stalled, WorkTime: workTime}
}

func random(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(*seed, stream)) }

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

// insist repeats a step through whatever else is broken just now.
func (s *soak) insist(what string, step func(context.Context) error) {
	var last error
	if wait.PollUntilContextTimeout(s.t.Context(), 500*time.Millisecond, *Patience, true, func(ctx context.Context) (bool, error) {
		last = step(ctx)
		return last == nil, nil
	}) != nil {
		s.t.Errorf("cannot %s: %v", what, last)
	}
}

func TestInvariantsHoldUnderFaults(t *testing.T) {
	s := &soak{t: t, steady: []*Space{env.Space(t, Strict), env.Space(t)}, edited: []*Space{env.Space(t, Strict), env.Space(t)}}
	s.origin, s.upgrades = env.StartOrigin(t, "http").Origin, env.Space(t)
	s.backlogs, s.backups = env.Space(t, Strict), env.Space(t)
	env.AwaitGate(t)
	s.furnish()
	s.furnishBacklogs()
	config, err := env.StartObserver(t.Context())
	Must(t, err)
	observer, err := kube.NewClient(config)
	Must(t, err)
	s.recorder, err = history.Record(t.Context(), observer, "")
	Must(t, err)

	var breakers sync.WaitGroup
	submitted := make(chan struct{})
	s.untriedFaults.Store(int64(len(processFaults) + len(otherFaults)))
	breakers.Go(func() { s.inflict(random(1), processFaults, submitted) })
	breakers.Go(func() { s.inflict(random(2), otherFaults, submitted) })
	breakers.Go(func() { s.submitBacklogs(random(4), submitted) })
	mixed := s.submit(random(3))
	close(submitted)
	breakers.Wait()
	s.users.Wait()
	s.cancelOversized()

	terms := s.cancelTerms()
	terms.Strict, terms.Unanswered = []string{s.steady[0].Name, s.edited[0].Name, s.backlogs.Name}, s.unanswered
	h := settle(t, s.recorder, terms)
	for _, violation := range h.Check(terms) {
		t.Error(violation)
	}
	s.checkQuota(h)
	summarize(t, h, mixed+int(s.others.Load()))
	for _, r := range List(s.upgrades, cluster.PipelineRuns) {
		Same(t, "the outcome of "+r.Name+", whose node was cordoned", r.Reason, "Succeeded")
	}
}

// settle waits until nothing is wrong that time may heal, for as long as runs keep ending.
func settle(t *testing.T, recorder *history.Recorder, terms history.Terms) history.History {
	t.Helper()
	fewest, progressed := -1, time.Now()
	for tick := time.Tick(2 * time.Second); ; <-tick {
		h, open := recorder.History(), 0
		for _, violation := range h.Check(terms) {
			if violation.Event.Revision == 0 {
				open++
			}
		}
		if fewest < 0 || open < fewest {
			fewest, progressed = open, time.Now()
		}
		if open == 0 || time.Since(progressed) > *Patience {
			return h
		}
	}
}

// summarize also fails a soak in which too little happened for the checks to mean anything.
func summarize(t *testing.T, h history.History, submitted int) {
	t.Helper()
	seen := map[string]map[string]bool{}
	note := func(what, id string) {
		if seen[what] == nil {
			seen[what] = map[string]bool{}
		}
		seen[what][id] = true
	}
	for _, e := range h {
		switch r := e.Run; {
		case e.Claim != nil && e.Deleted:
			note("claims deleted", string(e.Claim.UID))
		case isRetry(e):
			// Whether a retry saves the run depends on which other fault comes meanwhile.
			note("requests retried", string(e.Request.UID))
			if e.Request.Outcome() == run.Succeeded {
				note("requests saved by a retry", string(e.Request.UID))
			}
		case r != nil && !r.IsChild() && r.Labels[v1alpha1.LabelPipelineRun] == "":
			note("runs", string(r.UID))
			if r.Released() {
				note("runs released", string(r.UID))
			}
			if r.Annotations[v1alpha1.AnnotationCancelledBy] != "" {
				note("runs cancelled by usher", string(r.UID))
			}
			if r.Finished() {
				note("runs ended as "+r.Reason, string(r.UID))
			}
		}
	}
	t.Logf("%d events, %d replies dropped", len(h), replies.dropped.Load())
	for what, ids := range seen {
		t.Logf("%d %s", len(ids), what)
	}
	for _, what := range []string{"claims deleted", "runs released", "runs cancelled by usher"} {
		if len(seen[what]) == 0 {
			t.Errorf("there were no %s", what)
		}
	}
	if len(seen["runs"]) != submitted || replies.dropped.Load() == 0 {
		t.Errorf("the history has %d of %d runs, and %d replies were dropped", len(seen["runs"]), submitted, replies.dropped.Load())
	}
}
