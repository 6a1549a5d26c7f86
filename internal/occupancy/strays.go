package occupancy

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/times"
	"github.com/tekton-usher/usher/internal/workload"
)

// deletePatience is how long an abandoned pod keeps its slot while usher fails to delete it.
const deletePatience = 2 * time.Minute

// StrayPod is a pod that goes on, or may still start, under a TaskRun that has finished.
type StrayPod struct {
	Pod  *workload.Pod
	Task *run.Run
	// Abandoned is false for a pod that a cancelled TaskRun never recorded. An abandoned one keeps its slot until it is deleted.
	Abandoned bool
	// Owners are the task and the runs above it.
	Owners []types.UID
}

// Strays follows the deletion of stray pods. Its methods may be called at the same time. The zero value knows none.
type Strays struct {
	mu          sync.Mutex
	byNamespace map[string]map[types.UID]*deletion
}

type deletion struct {
	assume.Attempt

	isDone bool
	// countsUntil is when an abandoned pod stops keeping its slot, though it is still there.
	countsUntil time.Time
}

// Counted takes all of a namespace's pods, and leaves out the abandoned ones that usher does not delete, or cannot.
// They would keep their slots for ever.
func (s *Strays) Counted(namespace string, pods []*workload.Pod, now time.Time) []*workload.Pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.byNamespace[namespace]
	if len(known) == 0 {
		delete(s.byNamespace, namespace)
		return pods
	}
	present := sets.New[types.UID]()
	for _, pod := range pods {
		present.Insert(pod.UID)
	}
	maps.DeleteFunc(known, func(uid types.UID, _ *deletion) bool { return !present.Has(uid) })
	return slices.DeleteFunc(pods, func(pod *workload.Pod) bool {
		d := known[pod.UID]
		return d != nil && !d.countsUntil.IsZero() && !d.countsUntil.After(now)
	})
}

// Spare leaves a pod alone, and stops counting it.
func (s *Strays) Spare(stray StrayPod, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deletionOf(stray.Pod).countsUntil = now
}

// IsDue reports whether the pod is to be deleted now, and when to ask again.
func (s *Strays) IsDue(stray StrayPod, now time.Time) (isDue bool, next time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.deletionOf(stray.Pod)
	if stray.Abandoned && !d.isDone && d.countsUntil.IsZero() {
		d.countsUntil = now.Add(deletePatience)
	}
	if next = d.countsUntil; d.RetryAt.After(now) {
		next = times.Earliest(next, d.RetryAt)
	}
	return !d.isDone && d.IsDue(now), next
}

// Begin must be followed by End.
func (s *Strays) Begin(stray StrayPod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deletionOf(stray.Pod).Begin()
}

// End notes the result of a deletion, which has no Failure if the pod is gone.
func (s *Strays) End(stray StrayPod, failure assume.Failure, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := cmp.Or(s.byNamespace[stray.Pod.Namespace][stray.Pod.UID], &deletion{})
	if failure == 0 {
		*d = deletion{isDone: true}
		return
	}
	d.Fail(now)
	if stray.Abandoned && failure == assume.Refused {
		d.countsUntil = now
	}
}

func (s *Strays) deletionOf(pod *workload.Pod) *deletion {
	if s.byNamespace == nil {
		s.byNamespace = map[string]map[types.UID]*deletion{}
	}
	if s.byNamespace[pod.Namespace] == nil {
		s.byNamespace[pod.Namespace] = map[types.UID]*deletion{}
	}
	known := s.byNamespace[pod.Namespace]
	known[pod.UID] = cmp.Or(known[pod.UID], &deletion{})
	return known[pod.UID]
}
