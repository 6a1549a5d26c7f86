package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/times"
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
	// Definition returns what is known of the run's Pipeline or Task.
	Definition(r *run.Run) definition.Result
	// StalledFetches has, for each run that waits for a fetch, the time from which that counts as stalled.
	StalledFetches(namespace string) map[types.UID]time.Time
	QuotasIn(namespace string) []*quota.Quota
	DefaultStorageClass() string
}

// Snapshot is everything that Schedule decides from.
type Snapshot struct {
	Now   time.Time
	Index *concurrency.Index
	// Runs are the unfinished runs, and those that have ended and still have work running.
	Runs []*RunInfo
	// HasActiveDependents are the runs with a task or a pod that has not stopped.
	HasActiveDependents sets.Set[types.UID]
	// Assumed runs look held, but their release is under way, or may have been stored.
	Assumed sets.Set[types.UID]
	// GivingWay are those of them whose release is not to be sent again for now.
	GivingWay sets.Set[types.UID]
	// AssumedCancelled runs have a cancel under way.
	AssumedCancelled sets.Set[types.UID]
	// Backoff runs may not be written to just now. If they wait, others may pass them.
	Backoff sets.Set[types.UID]
	// Unconfirmed runs are neither started nor cancelled until a live read agrees with their assignment. See Confirmation.
	// Until the time given here, such a run keeps its turn. After that it is in no group.
	Unconfirmed map[types.UID]time.Time
	// AwaitsAssistant tasks take no slot before their affinity assistant has started. Until the time given here, they keep their turn.
	AwaitsAssistant map[types.UID]time.Time
	// Quotas has what the ResourceQuotas show as free, for the namespaces in which a run may wait for that.
	Quotas map[string]quota.Room
	// Uncounted runs have started, and their claims, assistants and first pod may not be in the quotas yet.
	Uncounted sets.Set[types.UID]
	// New runs are in no earlier snapshot, or only unranked. Only those that may wait for quota are listed.
	New sets.Set[types.UID]

	Errands
	problems []Problem
	// leftGoing cancels the children that Tekton overlooked when usher cancelled their root.
	leftGoing []Action
	next      time.Time
}

// Errands are the work in the background, besides the writes to runs, that a snapshot calls for.
type Errands struct {
	Confirmations []Confirmation
	Evaluations   []*Evaluation
	// Loads are the held runs whose definitions are Loading, oldest first.
	Loads []*RunInfo
	Notes []Note
	// StrayPods are to be deleted.
	StrayPods []StrayPod
}

// stateOf adds what the run itself does not show.
func (s *Snapshot) stateOf(info *RunInfo) state {
	switch uid := info.uid; {
	case info.ended && s.HasActiveDependents.Has(uid):
		return stopping
	case info.shown == waiting && s.Assumed.Has(uid), info.shown == waiting && s.HasActiveDependents.Has(uid) && info.isAtGate():
		return running
	case info.shown == waiting && s.AssumedCancelled.Has(uid):
		return absent
	case info.shown == running && s.AssumedCancelled.Has(uid):
		return stopping
	default:
		return info.shown
	}
}

// Snapshot joins the source's runs in one partition with what the cache remembers of them.
func (c *Cache) Snapshot(source Source, partition Partition, now time.Time) *Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.firstSnapshot = cmp.Or(c.firstSnapshot, now)
	snapshot := &Snapshot{
		Now: now, Index: partition.Index, HasActiveDependents: sets.New[types.UID](),
		Assumed: sets.New[types.UID](), AssumedCancelled: sets.New[types.UID](), Backoff: sets.New[types.UID](),
		GivingWay: sets.New[types.UID](), AwaitsAssistant: map[types.UID]time.Time{},
		Unconfirmed: map[types.UID]time.Time{}, Quotas: map[string]quota.Room{}, Uncounted: sets.New[types.UID](), New: sets.New[types.UID](),
	}
	awaitedAnswers := slices.ContainsFunc(partition.Namespaces, func(ns Namespace) bool {
		return c.namespaces[ns.Name] != nil && c.namespaces[ns.Name].awaitsAnswers
	})
	for _, ns := range partition.Namespaces {
		state := c.namespaces[ns.Name]
		if state == nil {
			state = &namespaceState{runs: map[types.UID]*runState{}, pods: map[types.UID]*podState{}, outlook: quota.Outlook{}}
			c.namespaces[ns.Name] = state
		}
		b := &builder{cache: c, source: source, out: snapshot, namespace: ns, state: state, awaitedAnswers: awaitedAnswers}
		b.build(partition)
		if len(state.runs)+len(state.pods) == 0 && !state.confirmation.inFlight {
			delete(c.namespaces, ns.Name)
		}
	}
	slices.SortFunc(snapshot.Loads, compareArrival)
	return snapshot
}

// builder adds one namespace to a snapshot.
type builder struct {
	cache     *Cache
	source    Source
	out       *Snapshot
	namespace Namespace
	state     *namespaceState
	// reassign is true when the controls, the namespace's labels or the cluster's settings have changed, and relabelled when the labels have.
	reassign, relabelled bool
	// awaitedAnswers is true if the last snapshot left any of the partition's Evaluations unanswered.
	awaitedAnswers  bool
	gatesMissedRuns bool
	// stalls are the source's StalledFetches, once a run has needed them.
	stalls map[types.UID]time.Time
	// assistantPods are the source's, once a task has needed them.
	assistantPods []*workload.Pod
}

func (b *builder) build(partition Partition) {
	b.begin(partition)
	runs, states := b.latestRuns()
	first, dependents := len(b.out.Runs), FindDependents(runs, b.countedPods(), b.source.Find, b.out.Now)
	maps.Copy(b.out.HasActiveDependents, dependents.HasActiveDependents)
	b.wakeAt(dependents.Next)

	for _, r := range dependents.Finished {
		runs, states = append(runs, r), append(states, nil)
	}
	b.addLeftGoing(dependents.Cancels)
	b.addRuns(runs, states)
	b.addQuota(b.out.Runs[first:], dependents)
	tombstones := b.addTombstones(dependents.Tombstones)
	for _, cancel := range dependents.Cancels {
		if b.mayTouch(cancel.Run) {
			b.touch(cancel.Run)
		}
	}
	b.addStrayPods(dependents.StrayPods, tombstones)
	b.forgetTheRest()
}

func (b *builder) begin(partition Partition) {
	s := b.state
	sameLabels := maps.Equal(s.labels, b.namespace.Labels) && (s.labels == nil) == (b.namespace.Labels == nil)
	controls := partition.Index.RevisionFor(b.namespace.Name)
	defaultClass, settings := b.source.DefaultStorageClass(), partition.Tekton.In(b.namespace.Name)
	b.relabelled = !sameLabels
	b.reassign = s.controls != controls || b.relabelled || s.tekton != settings || s.defaultClass != defaultClass
	s.controls, s.labels, s.tekton, s.defaultClass = controls, b.namespace.Labels, settings, defaultClass
	s.snapshots++
	s.awaitsAnswers = false
	if gates := b.cache.options.GatesMissedRuns; gates != nil && b.namespace.Labels != nil {
		b.gatesMissedRuns = gates(b.namespace.Labels)
	}
}

func (b *builder) wakeAt(t time.Time) {
	if t.After(b.out.Now) {
		b.out.next = times.Earliest(b.out.next, t)
	}
}

// latestRuns also returns what is remembered of each run, or nil.
func (b *builder) latestRuns() ([]*run.Run, []*runState) {
	runs := b.source.UnfinishedIn(b.namespace.Name)
	states := make([]*runState, len(runs))
	for i, r := range runs {
		if states[i] = b.state.runs[r.UID]; states[i] != nil {
			runs[i] = states[i].write.overlay(r)
		}
	}
	return runs, states
}

func (b *builder) addRuns(runs []*run.Run, states []*runState) {
	governed := map[run.Kind]bool{}
	for _, kind := range []run.Kind{run.PipelineRun, run.TaskRun} {
		governed[kind] = b.out.Index.Governs(b.namespace.Name, b.namespace.Labels, kind)
	}
	governed[run.PipelineRun] = governed[run.PipelineRun] || b.mayGate()
	reading := b.takeReading()
	var doubtful []*runState
	for i, r := range runs {
		state := states[i]
		if state == nil {
			state = b.state.runs[r.UID]
		}
		isBeingWritten := state != nil && !state.write.isIdle()
		// A run that finishes between two looks at the source is in the list twice.
		isAdded := state != nil && state.snapshot == b.state.snapshots
		matters := governed[r.Kind] || r.Held() || r.Cancelling() || r.GateIsClosed() || isBeingWritten
		if isAdded || !matters {
			continue
		}
		if state == nil {
			state = b.touch(r)
		}
		state.snapshot = b.state.snapshots
		isNew := state.info == nil || len(state.info.unranked) > 0
		b.assign(r, state, reading)
		if isNew && state.info.quotaNeeds != nil {
			b.out.New.Insert(r.UID)
		}
		b.addIfUnheld(state)
		b.addWrites(r.UID, &state.write)
		b.addNote(state)
		b.addGrace(state)
		b.addGateGrace(state)
		b.addAssistantWait(state.info)
		b.addEvaluations(state)
		b.out.Runs = append(b.out.Runs, state.info)
		if b.addReads(state) {
			doubtful = append(doubtful, state)
		}
	}
	b.addConfirmation(doubtful, reading)
}

// addReads asks for the definition that a held run waits for, and reports whether the run also waits for a Confirmation.
func (b *builder) addReads(state *runState) (isDoubtful bool) {
	info := state.info
	// Tekton fetches for a run that has started, and an old one would fail that run if it met a request of usher's.
	if info.shown == waiting && info.AwaitsDefinition && state.definitionState == definition.Loading && !info.isAtGate() {
		b.out.Loads = append(b.out.Loads, info)
	}
	if info.shown != waiting || !state.isUnconfirmed() {
		state.keepsTurnUntil = time.Time{}
		return false
	}
	state.keepsTurnUntil = cmp.Or(state.keepsTurnUntil, b.out.Now.Add(confirmationPatience))
	b.out.Unconfirmed[info.uid] = state.keepsTurnUntil
	return true
}

// touch keeps the run's state from being forgotten in this snapshot.
func (b *builder) touch(r *run.Run) *runState {
	state := b.state.runs[r.UID]
	if state == nil {
		state = &runState{record: stampedRecord(r)}
		b.state.runs[r.UID] = state
	}
	state.snapshot = b.state.snapshots
	return state
}

func (b *builder) addWrites(uid types.UID, write *writeState) {
	switch {
	case write.mayHaveStarted():
		b.out.Assumed.Insert(uid)
	case write.inFlight && write.reason != ReasonRecheck && write.reason != ReasonFetchFailed:
		b.out.AssumedCancelled.Insert(uid)
	}
	if write.isGivingWay() {
		b.out.GivingWay.Insert(uid)
	}
	if !write.isDue(b.out.Now) {
		b.out.Backoff.Insert(uid)
		b.wakeAt(write.retryAt)
	}
}

func (b *builder) addLeftGoing(cancels []Action) {
	for _, cancel := range cancels {
		if !b.mayTouch(cancel.Run) {
			continue
		}
		state := b.state.runs[cancel.Run.UID]
		b.out.AssumedCancelled.Insert(cancel.Run.UID)
		if state == nil || state.write.isDue(b.out.Now) {
			b.out.leftGoing = append(b.out.leftGoing, cancel)
		}
	}
}

func (b *builder) mayTouch(r *run.Run) bool {
	return !b.cache.options.Audit && b.namespace.Labels != nil && b.holds(r)
}
