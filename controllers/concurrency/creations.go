package concurrency

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// creations remembers the order in which the unfinished PipelineRuns were stored. A standby does too.
type creations struct {
	mu       sync.Mutex
	next     scheduler.Creation
	byUID    map[types.UID]scheduler.Creation
	recorded func()
}

func (c *creations) watch(runCache *cluster.RunCache) {
	c.next, c.byUID = scheduler.Creation{Sequence: 1}, map[types.UID]scheduler.Creation{}
	// What the cache has now is replayed in any order.
	replayed := map[*run.Run]bool{}
	for _, r := range runCache.PipelineRuns.Active() {
		replayed[r] = true
	}
	runCache.PipelineRuns.OnChange(func(old, current *run.Run) {
		if replayed[current] {
			delete(replayed, current)
			return
		}
		c.observe(old, current)
	})
}

// onRecord calls recorded after each new record, which a plan that saw the run may have missed.
func (c *creations) onRecord(recorded func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recorded = recorded
}

func (c *creations) observe(old, current *run.Run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old != nil && (current == nil || current.Finished() || current.UID != old.UID) {
		delete(c.byUID, old.UID)
	}
	if old != nil || !current.JustCreated {
		return
	}
	c.byUID[current.UID] = c.next
	c.next = c.next.Next(current)
	if c.recorded != nil {
		c.recorded()
	}
}

func (c *creations) of(uid types.UID) scheduler.Creation {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byUID[uid]
}
