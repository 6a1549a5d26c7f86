package scheduler

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// A run may use another's slot, which makes it that one's guest. There are two ways:
//
//   - Under SlotPerHolder, all tickets of a holder use the slot of the first that has one. Each still needs its own resources.
//   - Under Lends, one of the runs that a started run has created uses that run's slot and resources. The others queue as usual.
//
// Neither is remembered. Each cycle finds them again as it counts the started runs, oldest first.

// seat is an entry's part in that.
type seat struct {
	isTaken bool
	// host is the entry whose slot this one uses, or would if it started now.
	host *entry
	// lender is the entry that has created this one, whether or not its room is lent to another.
	lender *entry
	// name is that of a started run's slot.
	name string
}

// guests are a group's entries, by whose guests they may be.
type guests struct {
	byHolder  map[types.UID][]*entry
	byCreator map[string][]*entry
}

func (g *group) addSeat(e *entry) {
	if e.seat = (&seat{}); e.Held != nil {
		e.seat.name = e.Held.Name
	}
	if g.byHolder == nil {
		g.byHolder, g.byCreator = map[types.UID][]*entry{}, map[string][]*entry{}
	}
	if g.SlotPerHolder {
		g.byHolder[e.holder().ID] = append(g.byHolder[e.holder().ID], e)
	}
	if g.Lends && e.CreatedBy != "" {
		g.byCreator[e.CreatedBy] = append(g.byCreator[e.CreatedBy], e)
	}
}

// host is nil for a run that has a slot of its own, or needs one.
func (e *entry) host() *entry {
	if e.seat == nil {
		return nil
	}
	return e.seat.host
}

// takeSeat is called once the run is counted. It changes what the runs that are not counted yet need.
func (e *entry) takeSeat() {
	g, host := e.group, e.seat.host
	e.seat.isTaken = true
	isBorrower := host != nil && host == e.seat.lender
	if isBorrower {
		for _, other := range g.createdBy(host) {
			if other.seat.host == host {
				other.setHost(nil, other.Needs)
			}
		}
	}
	if host == nil || isBorrower {
		for _, other := range g.byHolder[e.holder().ID] {
			other.setHost(e, g.WithoutSlot(other.Needs))
		}
	}
	for _, other := range g.createdBy(e) {
		// A run that has started under another name has a slot of its own.
		hasOwnName := other.seat.name != "" && e.seat.name != "" && other.seat.name != e.seat.name
		if other.seat.host == nil && !other.seat.isTaken && !hasOwnName {
			other.seat.lender = e
			other.setHost(e, other.beyondLoan())
		}
	}
}

// createdBy returns the entries whose holders a started run's pods have created.
func (g *group) createdBy(creator *entry) (created []*entry) {
	if creator.Held != nil {
		for _, pod := range creator.Held.Pods {
			created = append(created, g.byCreator[pod]...)
		}
	}
	return created
}

func (e *entry) setHost(host *entry, needs []Need) {
	if !e.seat.isTaken {
		e.seat.host, e.needs, e.share.next, e.group.smallest = host, needs, 0, nil
	}
}

// WithoutSlot returns the needs for the resources in the control's capacity.
func (p *Policy) WithoutSlot(needs []Need) []Need {
	return slices.DeleteFunc(slices.Clone(needs), func(need Need) bool { return p.Capacity[need.Resource].Name == "" })
}

// beyondLoan returns what the run needs besides its lender's room.
func (e *entry) beyondLoan() (rest []Need) {
	for _, need := range e.group.WithoutSlot(e.Needs) {
		if need.Amount -= amountOf(need.Resource, e.seat.lender.Needs); need.Amount > 0 {
			rest = append(rest, need)
		}
	}
	return rest
}
