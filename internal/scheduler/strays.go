package scheduler

import (
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/workload"
)

// deletePatience is how long an abandoned pod keeps its slot while usher fails to delete it.
const deletePatience = 2 * time.Minute

// podState is what the Cache knows of a StrayPod.
type podState struct {
	attempt

	deleted bool
	// countsUntil is when an abandoned pod stops keeping its slot, though it is still there.
	countsUntil time.Time
}

// pod is like Cache.run.
func (c *Cache) pod(pod *workload.Pod) *podState {
	if ns := c.namespaces[pod.Namespace]; ns != nil && ns.pods[pod.UID] != nil {
		return ns.pods[pod.UID]
	}
	return &podState{}
}

// RecordPodDeletion notes the result of deleting a StrayPod.
func (c *Cache) RecordPodDeletion(stray StrayPod, err error, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.pod(stray.Pod)
	if err == nil || apierrors.IsNotFound(err) {
		*state = podState{deleted: true}
		return
	}
	state.fail(now)
	if stray.Abandoned && Refused(err) {
		state.countsUntil = now
	}
}

// countedPods leaves out the abandoned pods that usher does not delete, or cannot. They would keep their slots for ever.
func (b *builder) countedPods() []*workload.Pod {
	pods := b.source.PodsIn(b.namespace.Name)
	if len(b.state.pods) == 0 {
		return pods
	}
	present := sets.New[types.UID]()
	for _, pod := range pods {
		present.Insert(pod.UID)
	}
	maps.DeleteFunc(b.state.pods, func(uid types.UID, _ *podState) bool { return !present.Has(uid) })
	return slices.DeleteFunc(pods, func(pod *workload.Pod) bool {
		state := b.state.pods[pod.UID]
		return state != nil && !state.countsUntil.IsZero() && !state.countsUntil.After(b.out.Now)
	})
}

func (b *builder) addStrayPods(strays []StrayPod, tombstonesWithSlot sets.Set[types.UID]) {
	hasSlot := func(uid types.UID) bool {
		state := b.state.runs[uid]
		takesSlot := state != nil && state.info != nil && state.info.TakesSlot()
		return tombstonesWithSlot.Has(uid) || takesSlot
	}
	for _, stray := range strays {
		// Where no run waits for its slot, an abandoned pod stays for its user to look at, as on plain Tekton.
		isSpared := stray.Abandoned && !slices.ContainsFunc(stray.owners, hasSlot)
		if !stray.Abandoned && !b.mayTouch(stray.Task) {
			continue
		}
		state := b.state.pods[stray.Pod.UID]
		if state == nil {
			state = &podState{}
			b.state.pods[stray.Pod.UID] = state
		}
		switch {
		case isSpared:
			state.countsUntil = b.out.Now
			continue
		case stray.Abandoned && !state.deleted && state.countsUntil.IsZero():
			state.countsUntil = b.out.Now.Add(deletePatience)
		}
		b.wakeAt(state.countsUntil)
		b.wakeAt(state.retryAt)
		if !state.deleted && state.isDue(b.out.Now) {
			b.out.StrayPods = append(b.out.StrayPods, stray)
		}
	}
}
