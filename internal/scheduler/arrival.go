package scheduler

import (
	"cmp"
	"iter"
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
func (a Arrival) Compare(b Arrival) int {
	return cmp.Or(a.At.Compare(b.At), a.Created.Compare(b.Created), cmp.Compare(a.Sequence, b.Sequence))
}

// oldestFirst is the one total order of runs by age. It sorts copies of the times, since following
// a pointer in each comparison would be a fifth of a handover in a long queue.
func oldestFirst(tickets []*Ticket) iter.Seq2[int, *Ticket] {
	type keyed struct {
		micros int64
		ticket *Ticket
	}
	keys := make([]keyed, len(tickets))
	for i, ticket := range tickets {
		keys[i] = keyed{ticket.Arrival.At.UnixMicro(), ticket}
	}
	slices.SortFunc(keys, func(a, b keyed) int {
		if a.micros != b.micros {
			return cmp.Compare(a.micros, b.micros)
		}
		return cmp.Or(a.ticket.Arrival.Compare(b.ticket.Arrival), cmp.Compare(a.ticket.ID, b.ticket.ID))
	})
	return func(yield func(int, *Ticket) bool) {
		for i, key := range keys {
			if !yield(i, key.ticket) {
				return
			}
		}
	}
}

// areKnownToBeNewer reports whether runs that oldestFirst puts after this one, given newest first, really came after it.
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
