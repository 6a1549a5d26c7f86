// Package intake turns runs into the scheduler's tickets. It sets each run against its definition and the controls, and sets every gate.
//
// One pass goes like this:
//
//	view := intake.View(source, partition, now)      // the tickets, and the errands that their gates wait for
//	decision := scheduler.Schedule(view.Snapshot)    // a pure function
//	intake.Remember(view, decision)                  // the records that the decision has changed
//
// Nothing here has a client or a clock. Whatever must be read live or may take long is an errand, whose answer is recorded later.
// runstate.go has a diagram of what is remembered of a run.
package intake

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/lru"

	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

// Source is the cluster as the informers have it. Its methods never wait for the network.
type Source interface {
	// UnfinishedIn returns a slice that the caller may change, as does PodsIn.
	UnfinishedIn(namespace string) []*run.Run
	PodsIn(namespace string) []*workload.Pod
	AssistantPodsIn(namespace string) []*workload.Pod
	// Find returns the run that owner names, finished or not, or nil if it is gone.
	Find(namespace string, owner run.Owner) *run.Run
	// ChildrenOf returns the runs whose owner references name a PipelineRun, finished or not.
	ChildrenOf(parent *run.Run) []*run.Run
	// Definition returns what is known of the run's Pipeline or Task.
	Definition(r *run.Run) definition.Result
	// StalledFetches has, for each run that waits for a fetch, the time from which that counts as stalled.
	StalledFetches(namespace string) map[types.UID]time.Time
	QuotasIn(namespace string) []*quota.Quota
	LeftoversIn(namespace string) []volumes.Leftover
	DefaultStorageClass() string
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
	// Its view also evaluates the rules itself, unless they need an outline.
	SourceIsLive bool
	// TrustsStamps is for a reader who only looks. A run whose definition it cannot get is in the groups that its labels say.
	TrustsStamps bool
}

// Intake is one leader's. Its methods may be called at the same time, but only one goroutine calls View and Remember.
type Intake struct {
	// Writes and Strays must be told of each write to a run, and each deletion of a pod.
	Writes assume.Cache
	Strays occupancy.Strays

	options   Options
	creations creations
	touched   touched
	lastHeld  lastHeld

	mu         sync.Mutex
	namespaces map[string]*namespaceState
	// firstView is when this leader began.
	firstView time.Time
}

// New returns an intake that remembers nothing.
func New(options Options) *Intake {
	return &Intake{options: options, namespaces: map[string]*namespaceState{}, lastHeld: lastHeld{groups: lru.New(maxNamedGroups)}}
}

// touched has a lock of its own, since a watch waits for it.
type touched struct {
	mu         sync.Mutex
	namespaces sets.Set[string]
}

// Touch must be told of each change to a namespace's objects in the source, and of each errand or write that has ended there.
// Until then, or until a time that they depend on, the namespace's tickets are used again.
func (in *Intake) Touch(namespace string) {
	in.touched.mu.Lock()
	defer in.touched.mu.Unlock()
	if in.touched.namespaces == nil {
		in.touched.namespaces = sets.New[string]()
	}
	in.touched.namespaces.Insert(namespace)
}

func (t *touched) take(namespace string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.namespaces.Delete(namespace)
	return t.namespaces.Has(namespace)
}

// Remember keeps the records that a decision has changed, and notes that the view's live reads and evaluations are under way.
// It reports whether that calls for another pass: to store a record, or to measure a run.
func (in *Intake) Remember(view *View, decision scheduler.Decision) (needsPass bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, start := range decision.Starts {
		state := in.edit(start.Ticket.Namespace, start.Ticket.ID)
		state.record, state.isStale, state.grace.HasSlot = view.recordAtStart(start), true, true
	}
	for _, verdicts := range [][]scheduler.Verdict{decision.Cancels, decision.Waits} {
		for i := range verdicts {
			if verdict := &verdicts[i]; verdict.Record != nil {
				state := in.edit(verdict.Ticket.Namespace, verdict.Ticket.ID)
				state.record.Queue, state.isStale = *verdict.Record, true
				needsPass = needsPass || view.Run(verdict.Ticket).annotationOf(state.record, false) != ""
			}
		}
	}
	for _, asked := range view.Evaluations {
		asked.state.Begin()
	}
	for _, asked := range view.Lookaheads {
		asked.state.Begin()
	}
	for _, group := range decision.Groups {
		if names := namesInUse(group); len(names) > 0 {
			in.lastHeld.note(group.ID, view.Snapshot.Now, names...)
		}
	}
	for _, confirmation := range view.Confirmations {
		in.namespaces[confirmation.Namespace].confirmation.Begin()
	}
	tell := func(tickets []*scheduler.Ticket, note func(*runState, time.Time) (isNews bool)) {
		for _, ticket := range tickets {
			if note(in.namespaces[ticket.Namespace].runs[ticket.ID], view.Snapshot.Now) {
				in.Touch(ticket.Namespace)
				needsPass = true
			}
		}
	}
	tell(decision.Front, (*runState).approach)
	tell(decision.Outdated, (*runState).measureAgain)
	return needsPass
}

// edit is for a change to what is remembered of a run. It returns a throwaway if the run has been forgotten. The caller holds the lock.
func (in *Intake) edit(namespace string, uid types.UID) *runState {
	if ns := in.namespaces[namespace]; ns != nil && ns.runs[uid] != nil {
		in.Touch(namespace)
		return ns.runs[uid]
	}
	return &runState{}
}
