package scheduler

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// A run takes all its own slots at once. But it keeps them while its tasks, its children or the runs that it has created wait for others.
// This file finds out who thus waits for whom. circles.go acts on that.

// hold is a started run's room in a group, or its turn there, that it does not give up before some waiting runs have started.
type hold struct {
	// It has either an entry or a turn.
	entry *entry
	turn  *turn
	// awaits are those runs, once findAwaited has looked them up.
	awaits []*member
}

func (h *hold) ticket() *Ticket {
	if h.turn != nil {
		return h.turn.Ticket
	}
	return h.entry.Ticket
}

func (c *cycle) addHolds(m *member) {
	if !m.state.HasSlot() {
		return
	}
	for _, e := range m.entries {
		if e.Held != nil && len(e.Held.Awaits)+len(e.Held.Pods) > 0 {
			c.holds = append(c.holds, &hold{entry: e})
		}
	}
	for i := range m.Turns {
		if len(m.Turns[i].Awaits) > 0 {
			c.holds = append(c.holds, &hold{turn: &turn{m, &m.Turns[i]}})
		}
	}
}

// findAwaited returns the runs that some hold awaits, oldest first. A run behind a gate does not count: in doubt, it will start.
func (c *cycle) findAwaited() []*member {
	if len(c.holds) == 0 {
		return nil
	}
	byID, byCreator, awaited := map[types.UID]*member{}, map[string][]*member{}, sets.New[*member]()
	for _, m := range c.members {
		if m.Holder != nil {
			byID[m.ID] = m
		}
		if m.CreatedBy != "" {
			byCreator[m.CreatedBy] = append(byCreator[m.CreatedBy], m)
		}
	}
	for _, h := range c.holds {
		var ids []types.UID
		if h.awaits = nil; h.turn != nil {
			ids = h.turn.Awaits
		} else {
			ids, h.awaits = h.entry.Held.Awaits, createdFrom(h.entry, byCreator, sets.New[*member]())
		}
		for _, id := range ids {
			h.awaits = append(h.awaits, byID[id])
		}
		h.awaits = slices.DeleteFunc(h.awaits, func(m *member) bool { return m == nil || !m.isInLine() || len(m.Gates) > 0 })
		awaited.Insert(h.awaits...)
	}
	return slices.SortedFunc(maps.Keys(awaited), func(a, b *member) int { return a.age - b.age })
}

// createdFrom returns the runs that a lender has created, and those that they have created as lenders in their turn.
func createdFrom(lender *entry, byCreator map[string][]*member, seen sets.Set[*member]) (created []*member) {
	if lender.Held == nil {
		return nil
	}
	for _, pod := range lender.Held.Pods {
		for _, m := range byCreator[pod] {
			if seen.Has(m) {
				continue
			}
			seen.Insert(m)
			created = append(created, m)
			for _, e := range m.entries {
				created = append(created, createdFrom(e, byCreator, seen)...)
			}
		}
	}
	return created
}

// outlook is the groups as they would be once every run had ended that can end without the stuck runs.
type outlook struct {
	used  map[*group]usage
	rooms map[*group][]*hold
	turns []*hold
}

func (c *cycle) outlookWithout(stuck sets.Set[*member]) outlook {
	o := outlook{used: map[*group]usage{}, rooms: map[*group][]*hold{}}
	for _, h := range c.holds {
		switch {
		case !stuck.HasAny(h.awaits...):
		case h.turn != nil:
			o.turns = append(o.turns, h)
		default:
			g := h.entry.group
			if o.used[g] == nil {
				o.used[g] = make(usage, len(g.used))
			}
			o.used[g].add(h.entry.needs)
			o.rooms[g] = append(o.rooms[g], h)
		}
	}
	return o
}

// blockers returns the holds that would keep the run waiting even then, and the queue that they are in.
func (o outlook) blockers(m *member) ([]*hold, *entry) {
	for _, e := range m.queues {
		needs, used := e.needs, o.used[e.group]
		if e.seat != nil && e.seat.host == nil && e.seat.lender != nil {
			needs = e.beyondLoan() // The loan will come back.
		}
		isShort := func(need Need) bool {
			return used[need.Resource].Plus(need.Amount) > e.group.Capacity[need.Resource].Amount
		}
		if used != nil && slices.ContainsFunc(needs, isShort) {
			return o.rooms[e.group], e
		}
		for i, h := range o.turns {
			if h.turn.Policy == e.Policy && h.turn.isAheadOf(e) {
				return o.turns[i : i+1], e
			}
		}
	}
	return nil, nil
}

// waitsFor returns the runs that have to start before the holds in this one's way are given up.
func (o outlook) waitsFor(m *member) (others []*member) {
	holds, _ := o.blockers(m)
	for _, h := range holds {
		others = append(others, h.awaits...)
	}
	return others
}
