package scheduler

import (
	"cmp"
	"slices"
	"time"
)

// Arrival is a run's place in time.
type Arrival struct {
	At, Created time.Time
	// Sequence is the run's place among those whose creation a watch has reported, from 1. Zero means that none has.
	Sequence uint64
	// IsStamped is false where At is only a guess within its second, since no webhook saw the run.
	IsStamped bool
	// IsByWatch is true where At is when a watch reported the run, which may be much later than its arrival.
	IsByWatch bool
}

// Compare puts the older run first. Runs that it cannot tell apart go by their UIDs.
func (a Arrival) Compare(b Arrival) int { return compareArrivals(&a, &b) }

func compareArrivals(a, b *Arrival) int {
	if order := a.At.Compare(b.At); order != 0 {
		return order
	}
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Sequence, b.Sequence))
}

// compareAge is the one total order of runs by age.
func compareAge(a, b *Ticket) int {
	if order := compareArrivals(&a.Arrival, &b.Arrival); order != 0 {
		return order
	}
	return cmp.Compare(a.ID, b.ID)
}

// areKnownToBeNewer reports whether runs that compareAge puts after this one, given newest first, really came after it.
func areKnownToBeNewer(newer []*member, than Arrival) bool {
	// A watch that lags makes a run look newer than it is.
	if slices.ContainsFunc(newer, func(other *member) bool { return other.Arrival.IsByWatch && other.Arrival.Sequence < than.Sequence }) {
		return false
	}
	for _, other := range slices.Backward(newer) {
		if other.Arrival.At.Unix() != than.At.Unix() {
			break
		}
		byStamps := other.Arrival.IsStamped && than.IsStamped
		byWatch := than.Sequence != 0 && other.Arrival.Sequence > than.Sequence
		if !byStamps && !byWatch {
			return false
		}
	}
	return true
}
