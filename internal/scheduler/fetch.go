package scheduler

import (
	"time"

	"github.com/tekton-usher/usher/internal/run"
)

// fetchPatience is how long after its arrival a run whose Pipeline is not fetched yet keeps newer runs behind it.
const fetchPatience = 30 * time.Second

// Fetch asks for the next step in fetching a held run's remote Pipeline, whose name a control depends on.
type Fetch struct {
	Run *run.Run
	// Request is the ResolutionRequest to read. While it is empty, one has to be created first.
	Request string
}

// Fetched is the answer to a Fetch.
type Fetched struct {
	// Request is empty if the request has gone, and has to be created again.
	Request string
	// Definition is nil until the request has succeeded.
	Definition *run.Definition
	// Failed leaves the run to be assigned on the labels that it has, and failed by Tekton in its own words.
	Failed bool
}

type fetchState struct {
	attempt

	request    string
	definition *run.Definition
	failed     bool
	// sawEnd is true once the informer has shown the request finished, and it has been read for that.
	sawEnd bool
}

// RecordFetch notes the answer to a Fetch, or its error.
func (c *Cache) RecordFetch(fetch Fetch, answer Fetched, err error, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.run(fetch.Run)
	if err == nil {
		state.fetch.request, state.fetch.definition, state.fetch.failed = answer.Request, answer.Definition, answer.Failed
	}
	state.outdated = answer.Definition != nil || answer.Failed
	// The informer reports the request's end. Asking again after a while covers a request that it has missed.
	state.fetch.fail(now)
}

func (b *builder) addFetch(r *run.Run, fetch *fetchState) {
	outcome, found := b.source.RequestOutcome(r.Namespace, fetch.request)
	hasJustEnded := found && outcome != run.Unfinished && !fetch.sawEnd
	switch {
	case fetch.inFlight, found && outcome == run.Unfinished:
	case hasJustEnded || fetch.isDue(b.out.Now):
		fetch.sawEnd = found
		b.out.Fetches = append(b.out.Fetches, Fetch{Run: r, Request: fetch.request})
	default:
		b.wakeAt(fetch.retryAt)
	}
}
