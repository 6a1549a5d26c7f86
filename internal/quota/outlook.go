package quota

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-usher/usher/internal/times"
	"github.com/tekton-usher/usher/internal/units"
)

// Lag is how long the quotas may take to show what a run has taken as it began, or has given back as it ended.
const Lag = time.Minute

// Outlook remembers how much of a namespace's quotas its runs give back. The quotas show that a moment late,
// so a figure is lowered only once it has been too high for the Lag.
type Outlook map[corev1.ResourceName]attainable

type attainable struct {
	amount units.Amount
	// until is zero while the quotas bear the amount out.
	until time.Time
}

// Update sets the room's Attainable amounts, given the needs that the room shows and that are going to be given back, and its Kept ones.
// It returns when time alone will lower one, or zero.
func (o Outlook) Update(room Room, returning, kept []Need, now time.Time) (next time.Time) {
	for resource, allowance := range room {
		known := o[resource]
		switch current := min(allowance.Free.Plus(AmountOf(resource, returning)), allowance.Hard); {
		case current >= known.amount, !known.until.IsZero() && !known.until.After(now):
			known = attainable{amount: current}
		case known.until.IsZero():
			known.until = now.Add(Lag)
		}
		allowance.Attainable, allowance.Kept = known.amount, AmountOf(resource, kept)
		next = times.Earliest(next, known.until)
		o[resource], room[resource] = known, allowance
	}
	return next
}
