package resolution_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

const (
	noHost   = prefix + `error fetching URL: Get "http://x": dial tcp: lookup x: no such host`
	noSecret = prefix + "cannot get API token, secret token not found in namespace ci"
	forever  = 1e6
)

func TestBudgetDependsOnWhatHasWorkedBefore(t *testing.T) {
	for name, tc := range map[string]struct {
		before, answer string
		endsAfter      float64
	}{
		"a refused connection":                   {"", refused, 600},
		"not found":                              {"", notFound, 30},
		"not found on a host that works":         {"origin/other", notFound, 30},
		"not found, and it has worked":           {"origin/task", notFound, 600},
		"an unknown host":                        {"elsewhere/task", noHost, 30},
		"an unknown host that has worked":        {"origin/other", noHost, 600},
		"a missing Secret":                       {"origin/task", noSecret, 30},
		"a missing Secret in the words of v1.20": {"origin/task", prefix + "cannot get API token, secret not accessible in namespace ci", 30},
		"a timeout":                              {"", hangs, 660},
		"a timeout on a host that works":         {"origin/other", hangs, 660},
		"a timeout of something that worked":     {"origin/task", hangs, 660},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSimulation(t)
			s.ask("neighbour", "origin/task")
			if tc.before != "" {
				s.ask("ci", tc.before)
			}
			s.run(5)
			s.breaks("origin", tc.answer, forever)
			r := s.ask("ci", "origin/task")
			s.run(700)
			took := r.Condition.LastTransitionTime.Sub(r.Created).Seconds()
			if r.Outcome() != run.Failed || took < tc.endsAfter || took > tc.endsAfter+15 {
				t.Errorf("it is %v after %.0f s; want it failed after %.0f s", r.Outcome(), took, tc.endsAfter)
			}
			if got := strings.Contains(r.Condition.Message, "fetch-timeout"); got != (tc.answer == hangs) {
				t.Errorf("the message is %q", r.Condition.Message)
			}
		})
	}
}

func TestOneRequestProbesAnOrigin(t *testing.T) {
	for _, outage := range []float64{10, 46, 60, 300} {
		s := newSimulation(t)
		s.breaks("origin", refused, outage)
		for n := range 40 {
			s.ask("ci", fmt.Sprint("origin/task-", n%3))
		}
		s.run(outage) // Storing a failure wakes the resolver, so each attempt is two fetches.
		if probes := s.fetches/2 - 40; float64(probes) > 1+outage/6 {
			t.Errorf("%d probes in %.0f s", probes, outage)
		}
		s.run(15)
		if left := s.unfetched(); left > 0 {
			t.Errorf("%d requests are left, 15 s after an outage of %.0f s", left, outage)
		}
	}
}

func TestBrokenReferencesHideNoRecovery(t *testing.T) {
	for _, answer := range []string{refused, notFound} {
		s := newSimulation(t)
		s.breaks("origin/broken", answer, forever)
		for range 20 {
			s.ask("ci", "origin/broken")
		}
		s.run(1)
		s.breaks("origin/task", answer, 5)
		sound := s.ask("ci", "origin/task")
		if s.run(25); !sound.Fetched {
			t.Errorf("behind %q the sound request is at attempt %d", answer, sound.Attempt())
		}
	}
}

func TestTenantsShareNoProbe(t *testing.T) {
	s := newSimulation(t)
	s.breaks("origin/limited", refused, forever)
	s.ask("greedy", "origin/limited")
	s.run(100)
	s.breaks("origin/task", refused, 1)
	r := s.ask("ci", "origin/task")
	if s.run(5); !r.Fetched {
		t.Error("a request waits for another namespace's backoff")
	}
}

func TestHangingOriginsHoldOneWorker(t *testing.T) {
	s := newSimulation(t)
	for n := range 48 {
		s.ask("careless", fmt.Sprintf("host-%d/task", n))
	}
	s.run(30)
	for n := range 48 {
		s.breaks(fmt.Sprint("host-", n), hangs, forever)
		s.ask("careless", fmt.Sprintf("host-%d/task", n))
	}
	s.run(10)
	starved := s.ask("ci", "origin/task")
	s.run(65)
	late := s.ask("ci", "origin/other")
	// On plain Tekton, the workers are free two minutes after the origins began to hang.
	if s.run(46); !late.Fetched {
		t.Error("a later request is not fetched as soon as on plain Tekton")
	}
	for range 450 {
		if s.run(1); len(s.working) > 1 {
			t.Fatalf("%d workers hang", len(s.working))
		}
	}
	if !starved.Fetched {
		t.Errorf("the request that timed out behind them is not fetched: %s", starved.Condition.Message)
	}
}

func TestRunsOnOneOversizedRepositoryEndTogether(t *testing.T) {
	s := newSimulation(t)
	s.ask("ci", "origin/small")
	s.breaks("origin/huge", hangs, forever)
	for range 5 {
		s.ask("ci", "origin/huge")
	}
	if s.run(680); slices.ContainsFunc(s.requests, (*resolution.Request).NeedsALook) {
		t.Error("some are still retried")
	}
}

// A resolver with a long backoff of its own reports no 503. Its fetch only times out.
func TestOutageThatShowsOnlyAsTimeoutsGetsTheWholeBudget(t *testing.T) {
	s := newSimulation(t)
	s.breaks("origin", hangs, 540)
	r := s.ask("ci", "origin/task")
	if s.run(660); !r.Fetched {
		t.Errorf("it has %+v", r.Condition)
	}
}

func TestAnswerFromTheResolversCacheEndsNoOutage(t *testing.T) {
	s := newSimulation(t)
	s.breaks("origin", refused, forever)
	for range 20 {
		s.ask("ci", "origin/task")
	}
	s.run(60)
	cached := s.ask("ci", "origin/pinned")
	cached.Fetched, cached.Condition = true, run.Condition{Status: "True", LastTransitionTime: s.now}
	cached.StatusAnnotations["resolution.tekton.dev/cache-operation"] = "retrieve"
	before := s.fetches
	if s.run(6); s.fetches-before > 6 {
		t.Errorf("the origin gets %d requests", s.fetches-before)
	}
}

func TestRaisedFetchTimeoutIsWaitedFor(t *testing.T) {
	s := newSimulation(t)
	s.policy.FetchTimeout = 5 * time.Minute
	s.breaks("origin", hangs, 200)
	r := s.ask("ci", "origin/task")
	if s.run(260); !r.Fetched {
		t.Errorf("it has %+v", r.Condition)
	}
}

func TestOtherTenantsHangsFailNoFetch(t *testing.T) {
	s := newSimulation(t)
	s.breaks("down", hangs, forever)
	for _, namespace := range []string{"a", "b", "c"} {
		s.ask(namespace, "down/task")
	}
	s.run(1)
	starved := s.ask("ci", "origin/task")
	if s.run(400); !starved.Fetched {
		t.Errorf("it has %+v", starved.Condition)
	}
}

func TestOriginsThatTurnSlowLeaveAWorkerFree(t *testing.T) {
	for _, answer := range []string{hangs, dialTimeout} {
		s := newSimulation(t)
		s.breaks("origin", refused, forever)
		for n := range 12 {
			s.ask(fmt.Sprint("team-", n%2), "origin/task")
		}
		s.run(1)
		s.breaks("origin", answer, forever)
		for _, r := range s.requests {
			s.wake(r) // As a restart of the resolver does.
		}
		s.run(250)
		for range 300 {
			if s.run(1); len(s.working) > 1 {
				t.Fatalf("%q holds %d workers at %s", answer, len(s.working), s.now)
			}
		}
	}
}

func TestRequestThatTimedOutInTheQueueOutlivesAnOutage(t *testing.T) {
	s := newSimulation(t)
	s.breaks("origin", refused, 400)
	s.ask("ci", "origin/task")
	s.run(1)
	s.workers = 0
	queued := s.ask("ci", "origin/other")
	s.run(61)
	s.workers = 2
	if s.run(500); !queued.Fetched {
		t.Errorf("it has failed: %s", queued.Condition.Message)
	}
}

func TestEndOfARunEndsItsRetries(t *testing.T) {
	for name, end := range map[string]func(parent, task *run.Run){
		"a graceful cancel": func(parent, _ *run.Run) { parent.SpecStatus = run.CancelledRunFinally },
		"a stop":            func(parent, _ *run.Run) { parent.SpecStatus = run.StoppedRunFinally },
		"a deletion":        func(parent, _ *run.Run) { parent.Deleting = true },
		"a timeout":         func(_, task *run.Run) { task.Outcome = run.Failed },
	} {
		s, parent := newSimulation(t), PipelineRun("parent")
		task := TaskRun("task").ChildOf(parent)
		s.runs = []*run.Run{parent.Run, task.Run}
		s.breaks("origin", refused, forever)
		r := s.ask("ci", "origin/step")
		r.Owner = task.AsOwner()
		s.run(20)
		end(parent.Run, task.Run)
		if s.run(1); r.Outcome() != run.Failed || r.Ending() != resolution.RunEnding || !strings.HasPrefix(r.Condition.Message, refused) {
			t.Errorf("after %s the condition is %+v", name, r.Condition)
		}
	}
}

func TestFirstTaskIsDeferredWhileItsRunIsRetried(t *testing.T) {
	s, inline := newSimulation(t), PipelineRun("inline")
	remote := PipelineRun("remote").With(func(r *run.Run) { r.Ref = &run.Ref{Resolver: "http"} })
	s.runs = []*run.Run{remote.Run, inline.Run}
	s.breaks("down", refused, 30)
	for _, url := range []string{"up/pipeline", "up/first", "up/second", "down/third"} {
		s.ask("ci", url).Owner = remote.AsOwner()
		s.run(1)
	}
	s.ask("ci", "up/first").Owner, s.ask("ci", "down/second").Owner = inline.AsOwner(), inline.AsOwner()
	want := []run.Outcome{run.Succeeded, run.Unfinished, run.Succeeded, run.Unfinished, run.Unfinished, run.Unfinished}
	if s.run(10); !slices.Equal(s.outcomes(), want) {
		t.Errorf("in the outage the outcomes are %v", s.outcomes())
	}
	first := *s.requests[1]
	first.Condition.Status = "True"
	for after, want := range map[time.Duration]resolution.Ruling{0: resolution.Refuse, 11 * time.Minute: resolution.Pass} {
		if got := policy.Judge(s.requests[1], &first, s.now.Add(after)).Ruling; got != want {
			t.Errorf("after %s the ruling on Tekton's write is %d; want %d", after, got, want)
		}
	}
	if s.run(45); slices.Contains(s.outcomes(), run.Unfinished) {
		t.Errorf("after it they are %v", s.outcomes())
	}
}

func TestEveryTaskIsDeferredWhereTektonSkipsThoseThatAreNotFetched(t *testing.T) {
	s := newSimulation(t)
	remote := PipelineRun("remote").With(func(r *run.Run) { r.Ref = &run.Ref{Resolver: "http"} })
	s.runs, s.tektonSkipsUnfetched = []*run.Run{remote.Run}, true
	s.breaks("down", refused, 30)
	for _, url := range []string{"up/pipeline", "up/first", "down/second", "up/third"} {
		s.ask("ci", url).Owner = remote.AsOwner()
		s.run(1)
	}
	if s.run(10); !slices.Equal(s.outcomes(), []run.Outcome{run.Succeeded, run.Unfinished, run.Unfinished, run.Unfinished}) {
		t.Errorf("in the outage the outcomes are %v", s.outcomes())
	}
	if s.run(45); slices.Contains(s.outcomes(), run.Unfinished) {
		t.Errorf("after it they are %v", s.outcomes())
	}
}

// The records are in the format of the first release, which later ones must go on reading.
func TestRecordOfTheFirstReleaseIsRetried(t *testing.T) {
	for _, failure := range []string{`"Transient","reason":"r"`, `"Ambiguous","reason":"r"`, `"Transient","reason":"ResolutionTimedOut"`} {
		s := newSimulation(t)
		r := s.ask("ci", "origin/task")
		s.queue, s.now = nil, At(21)
		r.Annotations[v1alpha1.AnnotationAttempt] = "2"
		r.StatusAnnotations[v1alpha1.StatusAnnotationRetry] = `{"attempt":2,"last":"2026-01-01T00:00:20Z","first":"2026-01-01T00:00:00Z",` +
			`"since":"2026-01-01T00:00:00Z","class":` + failure + `,"cause":"c"}`
		if s.run(30); !r.Fetched || r.Attempt() != 3 {
			t.Errorf("%s: it is at attempt %d, with %+v", failure, r.Attempt(), r.Condition)
		}
	}
}

func TestEveryRequestEndsInItsBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSimulation(t)
		one := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "choice") }
		s.policy.Budget = 4 * time.Minute
		for range rapid.IntRange(1, 8).Draw(t, "changes") {
			host := one("a", "b")
			s.breaks(host+one("", "/x"), one(refused, notFound, noHost, hangs, dialTimeout), rapid.Float64Range(0, 400).Draw(t, "outage"))
			s.ask(one("ci", "other"), host+one("/x", "/y"))
			s.controllerIsDown = rapid.IntRange(0, 4).Draw(t, "down") == 0
			s.run(rapid.Float64Range(0, 40).Draw(t, "gap"))
		}
		s.run(60 + 240 + 12)
		if i := slices.IndexFunc(s.requests, func(r *resolution.Request) bool { return r.Outcome() == run.Unfinished }); i >= 0 {
			t.Fatalf("%+v is unfinished", s.requests[i])
		}
		s.controllerIsDown = false
		if s.run(1); slices.ContainsFunc(s.requests, (*resolution.Request).NeedsALook) {
			t.Fatal("a fetched request is still paused")
		}
	})
}
