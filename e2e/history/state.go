package history

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

// state is the cluster at one point of a history.
type state struct {
	runs     map[types.UID]*run.Run
	pods     map[types.UID]*workload.Pod
	claims   map[types.UID]*volumes.Claim
	requests map[types.UID]*resolution.Request
	// ever has the last version of every run, deleted ones too.
	ever map[types.UID]*run.Run
	// arrived is each run's first event in which its creator did not keep it Pending.
	arrived map[types.UID]Event
	// ran is from each run's release until it finished, was deleted or was sent back to its gate.
	ran map[types.UID]Span
	// fetched is when a ResolutionRequest of each run first had an outcome.
	fetched map[types.UID]time.Time
	// firstClaims has the first claim of each name. A later one has been restored from a backup.
	firstClaims map[types.NamespacedName]types.UID
}

func newState() *state {
	return &state{
		runs: map[types.UID]*run.Run{}, pods: map[types.UID]*workload.Pod{}, claims: map[types.UID]*volumes.Claim{},
		ever: map[types.UID]*run.Run{}, arrived: map[types.UID]Event{}, requests: map[types.UID]*resolution.Request{},
		ran: map[types.UID]Span{}, fetched: map[types.UID]time.Time{}, firstClaims: map[types.NamespacedName]types.UID{},
	}
}

// apply returns the run's previous version, if the event is a run's.
func (s *state) apply(e Event) (old *run.Run) {
	switch {
	case e.Run != nil:
		if old = s.ever[e.Run.UID]; (old == nil || old.UserPending()) && !e.Run.UserPending() {
			s.arrived[e.Run.UID] = e
		}
		s.ever[e.Run.UID] = e.Run
		s.followSlot(old, e)
		put(s.runs, e.Run.UID, e.Run, e.Deleted)
	case e.Pod != nil:
		put(s.pods, e.Pod.UID, e.Pod, e.Deleted || e.Pod.Finished)
	case e.Claim != nil:
		key := types.NamespacedName{Namespace: e.Claim.Namespace, Name: e.Claim.Name}
		s.firstClaims[key] = cmp.Or(s.firstClaims[key], e.Claim.UID)
		put(s.claims, e.Claim.UID, e.Claim, e.Deleted)
	case e.Request != nil:
		if owner := e.Request.Owner.UID; e.Request.Outcome() != run.Unfinished {
			s.fetched[owner] = cmp.Or(s.fetched[owner], e.At)
		}
		put(s.requests, e.Request.UID, e.Request, e.Deleted)
	}
	return old
}

func (s *state) followSlot(old *run.Run, e Event) {
	r := e.Run
	span, hasRun := s.ran[r.UID]
	switch hasLeft := e.Deleted || !isLive(r) || r.Held(); {
	case !hasLeft && r.Released() && takesSlot(old, r):
		s.ran[r.UID] = Span{From: e.At}
	case hasLeft && hasRun && span.To.IsZero():
		s.ran[r.UID] = Span{From: span.From, To: e.At}
	}
}

func put[V any](into map[types.UID]*V, uid types.UID, view *V, gone bool) {
	if into[uid] = view; gone {
		delete(into, uid)
	}
}

func takesSlot(old, current *run.Run) bool {
	starts := old == nil || old.SpecStatus.Pending()
	passesGate := old != nil && old.IsBeforeGate() && current.GateIsOpen() && current.Released()
	return current.SpecStatus == run.StatusNone && !current.Finished() && !current.GateIsClosed() && (starts || passesGate)
}

// onlyLooksUnfinished is true of a cancelled run whose children have all ended, and which Tekton fails to call finished.
func (s *state) onlyLooksUnfinished(r *run.Run) bool {
	if r.SpecStatus != run.Cancelled || !r.CouldNotCancel() {
		return false
	}
	for _, child := range s.runs {
		if child.Parent.UID == r.UID && !child.Finished() {
			return false
		}
	}
	return true
}

// occupants are the runs of a group that are running, or that still have a pod within its grace period.
func (s *state) occupants(groupOf GroupOf, group string, now time.Time) map[types.UID]*run.Run {
	found := map[types.UID]*run.Run{}
	for uid, r := range s.runs {
		cancelledWhileHeld := r.SpecStatus.Cancels() && r.Labels[v1alpha1.LabelHeld] != "" && !r.Released()
		neverRan := r.SpecStatus.Pending() || cancelledWhileHeld || r.GateIsClosed() && !r.HasTasks
		if !neverRan && !r.Finished() && !r.Deleting && !s.onlyLooksUnfinished(r) && groupOf(r) == group {
			found[uid] = r
		}
	}
	for _, pod := range s.pods {
		root := types.UID(pod.Labels[v1alpha1.LabelPipelineRunUID])
		if task := s.ever[pod.Owner.UID]; root == "" && task != nil {
			root = task.Parent.UID // An old Tekton sets no such label.
		}
		for _, uid := range []types.UID{pod.Owner.UID, root} {
			if r := s.ever[uid]; r != nil && groupOf(r) == group && (pod.GraceEnds.IsZero() || pod.GraceEnds.After(now)) {
				found[uid] = r
			}
		}
	}
	return found
}
