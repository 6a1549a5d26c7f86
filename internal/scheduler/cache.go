package scheduler

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Cache owns all that is remembered about runs: their groups, the writes that the informers have not shown yet,
// backoffs, live reads and the runs that were just deleted. A new leader starts with an empty one: see Record.
//
// Its methods may be called at the same time. Only one goroutine takes snapshots and assumes their decisions.
type Cache struct {
	options   Options
	creations creations

	mu         sync.Mutex
	namespaces map[string]*namespaceState
	// firstSnapshot is when this leader began.
	firstSnapshot time.Time
}

// Options say how far usher acts.
type Options struct {
	// Holds reports whether the webhook's rules let usher hold a run with these labels, in a namespace with those.
	Holds func(kind run.Kind, namespaceLabels, runLabels map[string]string) bool
	// GatesMissedRuns reports whether the chart's policies hold the runs that the webhook misses in such a namespace. Nil is never.
	GatesMissedRuns func(namespaceLabels map[string]string) bool
	// Audit leaves alone the tasks and pods that a cancel has overlooked.
	Audit bool
	// SourceIsLive says that the source has just been read from the API server, and needs no Confirmation.
	// Its one snapshot also evaluates the rules itself.
	SourceIsLive bool
	// TrustsStamps is for a reader who only looks. A run whose definition it cannot get is in the groups that its labels say.
	TrustsStamps bool
}

// NewCache returns an empty cache.
func NewCache(options Options) *Cache {
	return &Cache{options: options, namespaces: map[string]*namespaceState{}}
}

type namespaceState struct {
	runs map[types.UID]*runState
	pods map[types.UID]*podState
	// snapshots counts them. What the last one did not touch is forgotten.
	snapshots int

	// These are what the runs' assignments were made under.
	controls     concurrency.Revision
	labels       map[string]string
	tekton       tekton.Settings
	defaultClass string

	outlook quota.Outlook

	// awaitsAnswers is true if the last snapshot left an Evaluation unanswered.
	awaitsAnswers bool

	confirmation attempt
	// reading is the answer to the last Confirmation, until a snapshot has looked at it.
	reading *reading
}

type runState struct {
	info     *RunInfo
	snapshot int
	// These are of the definition that info was made with.
	definitionState    definition.State
	definitionRevision string
	// stale is true when only the result of a write or an evaluation has changed what info should say.
	stale bool

	evaluations []*evaluation
	ranks       ranks
	record      Record
	// hadPod is true once one of the run's pods has been seen on a node.
	hadPod bool

	write writeState
	note  noteState
	// doubtful is true if the run must not be released before it is confirmed. See Confirmation.
	doubtful, confirmed bool
	keepsTurnUntil      time.Time

	// occupies is true while the run has a slot and is not being deleted. graceUntil is set when it is, and when its gate is closed.
	occupies   bool
	graceUntil time.Time
	// explained is true once an Event has said why the run waits. A wait for a fetch comes before that, and is explainedFetch.
	explained      bool
	explainedFetch cause
}

func (s *runState) isUnconfirmed() bool { return s.doubtful && !s.confirmed }

const firstRetry, lastRetry = 100 * time.Millisecond, 10 * time.Second

// attempt is the state of a request that goes on in the background.
type attempt struct {
	inFlight bool
	failures int
	retryAt  time.Time
}

func (a *attempt) isDue(now time.Time) bool { return !a.inFlight && !a.retryAt.After(now) }

func (a *attempt) fail(now time.Time) {
	const maxDoublings = 10
	a.inFlight, a.retryAt = false, now.Add(min(firstRetry<<min(a.failures, maxDoublings), lastRetry))
	a.failures++
}

// run returns what is remembered of a run, or a throwaway if it has been forgotten. The caller holds the lock.
func (c *Cache) run(r *run.Run) *runState {
	if ns := c.namespaces[r.Namespace]; ns != nil && ns.runs[r.UID] != nil {
		return ns.runs[r.UID]
	}
	return &runState{}
}

// Assume notes that a decision's actions and errands are under way. Each must end in a call that records its result.
func (c *Cache) Assume(decision Decision) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, action := range decision.Actions {
		state := c.run(action.Run)
		state.write.begin(action)
		state.occupies = state.occupies || action.Starts()
	}
	for _, changed := range decision.records {
		state, info := c.run(changed.Run), *changed.RunInfo
		state.record = changed.record
		info.setRecord(changed.record)
		state.setInfo(&info)
	}
	for _, note := range decision.Notes {
		c.run(note.Run).note.inFlight = true
	}
	for _, asked := range decision.Evaluations {
		asked.state.inFlight = true
	}
	for _, confirmation := range decision.Confirmations {
		c.namespaces[confirmation.Namespace].confirmation.inFlight = true
	}
	for _, stray := range decision.StrayPods {
		c.pod(stray.Pod).inFlight = true
	}
}

// Unexplained returns the waits whose cause no Event has given yet, and notes that one now does.
// It is said once. Package waiting keeps the cause and the position current.
func (c *Cache) Unexplained(waits []Wait) []Wait {
	c.mu.Lock()
	defer c.mu.Unlock()
	var unexplained []Wait
	for _, wait := range waits {
		state := wait.remembered
		if state.explained || !wait.HasCause() || wait.cause == state.explainedFetch || state.isUnconfirmed() {
			continue
		}
		state.explained, state.explainedFetch = !wait.isForFetch(), wait.cause
		unexplained = append(unexplained, wait)
	}
	return unexplained
}
