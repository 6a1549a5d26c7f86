package bench_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/tekton"
)

// requestCounts are of usher's requests, apart from those for its lease and the renewals of its watches.
type requestCounts struct {
	events, others int
	// namesakes are the webhook's looks for what an earlier run has left under a new task's names.
	namesakes int
	// wholeLists are those of the others that have neither a limit of 1 nor a selector.
	wholeLists int
}

type requestCounter struct {
	mu sync.Mutex
	requestCounts
}

func (c *requestCounter) wrap(apiServer http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.count(r)
		apiServer.ServeHTTP(w, r)
	})
}

func (c *requestCounter) count(r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	query, path := r.URL.Query(), r.URL.Path
	isRenewal := query.Has("watch") && query.Get("timeoutSeconds") != "1"
	isDiscovery := strings.HasPrefix(path, "/apis/") && strings.Count(path, "/") == 3
	switch {
	case isRenewal, isDiscovery, strings.Contains(path, "/leases"):
	case strings.HasSuffix(path, "/events"):
		c.events++
	case r.Method == http.MethodGet && (strings.Contains(path, "/pods/") || strings.Contains(path, "/statefulsets/")):
		c.namesakes++
	case query.Has("limit") && query.Get("limit") != "1" && !query.Has("labelSelector"):
		c.wholeLists++
		c.others++
	default:
		c.others++
	}
}

func (c *requestCounter) take() (counts requestCounts) {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts, c.requestCounts = c.requestCounts, requestCounts{}
	return counts
}

func BenchmarkClaimCleanup(b *testing.B) {
	const runs, idle = 200, 30 * time.Second
	var counter requestCounter
	env := Own(b, sandbox.Options{Intercept: counter.wrap, FastTekton: true})
	env.Install(b)
	s := env.Space(b)
	addWork(b, s)
	withClaim := func(name string) *Builder {
		return PipelineRun(name).Template("data").Annotate(v1alpha1.AnnotationCleanup + "=OnCompletion")
	}
	counter.take()
	for n := range runs {
		s.Submit(withClaim(fmt.Sprint("run-", n)))
		if n >= 20 {
			s.Await(fmt.Sprint("run-", n-20), Succeeded)
		}
	}
	s.Await(fmt.Sprint("run-", runs-1), Succeeded)
	s.AwaitClaims(0)
	settledWrites(b, env)
	busy := counter.take()
	measured := fmt.Sprintf("%.2f requests and %.2f Events a claim, %d whole lists",
		float64(busy.others)/runs, float64(busy.events)/runs, busy.wholeLists)
	judge("cleanup of 200 claims among 2,000 TaskRuns", measured, "at most 3.5 requests", 2*busy.others <= 7*runs && busy.wholeLists == 0)
	note("admitting those runs' tasks", "%.2f requests a task", float64(busy.namesakes)/runs)

	first := s.Submit(withClaim("first").Long())
	s.Submit(PipelineRun("waits").UserPending().Claim("data", tekton.ClaimName("", "data", first.UID)))
	s.EndPod("first")
	s.Await("first", Succeeded)
	settledWrites(b, env)
	counter.take()
	time.Sleep(idle)
	quiet := counter.take()
	judge("cleanup while a waiting run keeps a claim, 30 s", fmt.Sprint(quiet.others+quiet.events, " requests"),
		"none", quiet == requestCounts{})
}
