package occupancy

import "time"

// lastTaskGrace is how long a run keeps its slots with no task or pod in sight, once it has been deleted or its gate has been closed.
// Tekton may not have seen that, and be creating one at that very moment.
const lastTaskGrace = 2 * time.Second

// Grace covers what the tree cannot show yet of one run. The zero value is that of a run which has no slot.
type Grace struct {
	// HasSlot is true while the run has a slot and has not ended.
	HasSlot bool
	until   time.Time
}

// Begin notes that the run may create no more tasks from now on.
func (g *Grace) Begin(now time.Time) { g.HasSlot, g.until = false, now.Add(lastTaskGrace) }

// Until is when the last grace ends or has ended, or zero.
func (g *Grace) Until() time.Time { return g.until }
