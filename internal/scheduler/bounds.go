package scheduler

import (
	"fmt"
	"slices"

	"github.com/tekton-usher/usher/internal/concurrency"
)

// expire cancels the runs that have waited out a queue's timeout.
func (c *cycle) expire() {
	for _, m := range c.members {
		for _, g := range m.groups {
			timeout := g.Control.Timeout
			if m.state != waiting || m.frozen || m.tentative || timeout == 0 {
				continue
			}
			if deadline := m.Arrived.Add(timeout); deadline.After(c.Now) {
				c.wakeAt(deadline)
			} else {
				c.cancelWaiting(m, g.Control, ReasonQueueTimeout, fmt.Sprintf("waited for the queue's timeout of %s", timeout))
			}
		}
	}
}

// trim cancels the oldest runs of a queue that is still too long after the starts.
func (c *cycle) trim() {
	for _, g := range c.groups {
		control := g.Control
		if control.MaxLength == concurrency.Unbounded || !control.Acts() {
			continue
		}
		queue := slices.DeleteFunc(g.waitingMembers(), func(m *member) bool { return m.tentative })
		for _, m := range queue[:max(len(queue)-control.MaxLength, 0)] {
			if m.frozen || m.succeeds() {
				continue
			}
			why := fmt.Sprintf("the queue's maxLength is %d", control.MaxLength)
			if newest := queue[len(queue)-1]; newest != m {
				why += fmt.Sprintf(", and %s %s is newer", control.Kind, newest.Run.Name)
			}
			c.cancelWaiting(m, control, ReasonQueueFull, why)
		}
	}
}

// waitingMembers are oldest first.
func (g *Group) waitingMembers() []*member {
	return slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool { return m.state != waiting })
}
