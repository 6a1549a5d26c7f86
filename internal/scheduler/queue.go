package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
)

// sortQueue puts waiting runs, given oldest first, into the order in which they start.
func sortQueue(order v1alpha1.QueueOrder, line []*member) {
	switch order {
	case v1alpha1.OrderOldestFirst:
	case v1alpha1.OrderNewestFirst:
		slices.Reverse(line)
	case v1alpha1.OrderPriority:
		slices.SortStableFunc(line, func(a, b *member) int { return cmp.Compare(b.priority, a.priority) })
	}
}

// expire cancels the runs that have waited out a queue's timeout.
func (p *cycle) expire() {
	for _, m := range p.members {
		for _, g := range m.groups {
			timeout := g.Control.Timeout
			if m.state != waiting || m.frozen || timeout == 0 {
				continue
			}
			if deadline := m.Arrived.Add(timeout); deadline.After(p.Now) {
				p.wakeAt(deadline)
			} else {
				p.cancelWaiting(m, g.Control, ReasonQueueTimeout, fmt.Sprintf("waited for the queue's timeout of %s", timeout))
			}
		}
	}
}

// trim cancels the oldest runs of a queue that is still too long after the starts.
func (p *cycle) trim() {
	for _, g := range p.groups {
		c := g.Control
		if c.MaxLength == concurrency.Unbounded || !c.Acts() {
			continue
		}
		line := g.waitingMembers()
		for _, m := range line[:max(len(line)-c.MaxLength, 0)] {
			if m.frozen || m.succeeds() {
				continue
			}
			why := fmt.Sprintf("the queue's maxLength is %d", c.MaxLength)
			if newest := line[len(line)-1]; newest != m {
				why += fmt.Sprintf(", and %s %s is newer", c.Kind, newest.Run.Name)
			}
			p.cancelWaiting(m, c, ReasonQueueFull, why)
		}
	}
}

// waitingMembers are oldest first.
func (g *Group) waitingMembers() []*member {
	return slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool { return m.state != waiting })
}
