package scheduler

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// maxLooks bounds a forecast to a few tens of milliseconds. Only a queue of thousands, many of which are blocked, gets that far.
const maxLooks = 1_000_000

// Forecast returns each group's waiting runs in the order in which they are expected to start.
//
// It plays the real order on a copy: no run arrives, and the started runs end one by one, the oldest first.
// The runs that are gated or lack quota come next, played as if they were free. Any that are left go by priority and age.
func Forecast(snapshot *Snapshot) map[string][]types.UID {
	order, placed := map[string][]types.UID{}, map[types.UID]bool{}
	place := func(m *member) {
		placed[m.ID] = true
		for _, e := range m.entries {
			order[e.Group] = append(order[e.Group], m.ID)
		}
	}
	// freed has the runs that have no place yet, in empty groups and with nothing else to wait for.
	freed := func() *cycle {
		rest := &Snapshot{Now: snapshot.Now, Policies: snapshot.Policies}
		for _, t := range snapshot.Tickets {
			if t.State == Waiting && !placed[t.ID] {
				rest.Tickets = append(rest.Tickets, t.freed())
			}
		}
		return newCycle(rest)
	}
	first := newCycle(snapshot)
	first.play(place)
	second := freed()
	second.looks = first.looks
	second.play(place)
	for _, g := range freed().groups {
		for _, e := range slices.SortedFunc(slices.Values(g.entries), compareRank) {
			order[g.id] = append(order[g.id], e.ID)
		}
	}
	return order
}

func (t *Ticket) freed() *Ticket {
	free := *t
	free.Gates, free.Prospects, free.Requests = nil, nil, slices.Clone(t.Requests)
	for i := range free.Requests {
		free.Requests[i].Unranked = nil
	}
	return &free
}

// play tells of each run as it starts.
func (c *cycle) play(started func(*member)) {
	c.isForecast = true
	for _, g := range c.groups {
		g.guessNeeds()
	}
	c.lineUp()
	var running []*member
	for _, state := range []State{Stopping, Running, Starting} {
		for _, m := range c.members {
			if m.state == state {
				running = append(running, m)
			}
		}
	}
	for hasRoom := c.groups; c.looks < maxLooks; running = running[1:] {
		for _, g := range hasRoom {
			for m := c.nextIn(g); m != nil; m = c.nextIn(g) {
				for _, e := range m.entries {
					e.occupy()
				}
				m.state, running = Running, append(running, m)
				c.updateReservations()
				started(m)
			}
		}
		if len(running) == 0 {
			return
		}
		hasRoom = c.end(running[0])
	}
}

// end takes a started run out of its groups, and returns those.
func (c *cycle) end(m *member) (groups []*group) {
	for _, e := range m.entries {
		e.vacate()
		groups = append(groups, e.group)
	}
	m.state = 0
	c.ends++
	c.updateReservations()
	return groups
}
