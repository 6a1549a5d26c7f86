package scheduler

import (
	"slices"
	"time"
)

// Gate is one reason why a run may not start now. Package intake sets each gate, and lifts it.
//
// A gated run holds up no other, unless it KeepsTurn, and no bound of a queue cancels it.
type Gate struct {
	Reason Reason
	// KeepsTurn is true of a gate that is about to be lifted. The run is given its room in its turn, and is not started.
	KeepsTurn bool
	// Group is the paused one.
	Group string
	// Since is when the run began to wait for its fetch.
	Since time.Time
}

// The reasons of gates.
const (
	// Paused is a control in Paused mode, and MayBePaused one that may turn out to select the run.
	Paused      Reason = "Paused"
	MayBePaused Reason = "MayBePaused"
	// Fetching is the fetch of the run's own Pipeline or Task, and Stalled one that has failed or hangs after the run's start.
	Fetching Reason = "Fetching"
	Stalled  Reason = "Stalled"
	// Unranked lasts until the run's rules have been evaluated.
	Unranked Reason = "Unranked"
	// NoAssistant is a task whose affinity assistant has not started.
	NoAssistant Reason = "NoAssistant"
	// Unplanned lasts for a moment, until it is known which other tasks of the run's pipeline will use its slot.
	Unplanned Reason = "Unplanned"
	// Unconfirmed lasts until a live read agrees with the run's groups.
	Unconfirmed Reason = "Unconfirmed"
	// Cancelling lasts while usher's cancel of a run in a queue with a MaxLength has yet to be stored.
	Cancelling Reason = "Cancelling"
	// Backoff is a run that may not be written to just now.
	Backoff Reason = "Backoff"
)

// waitsForItsOwnSake reports whether the gate lies with the run alone. A newer run supersedes it all the same.
// Behind any other gate, usher is either told to cancel nothing, or lacks the facts for it.
func (g Gate) waitsForItsOwnSake() bool {
	return !g.KeepsTurn && (g.Reason == Fetching || g.Reason == Stalled || g.Reason == NoAssistant)
}

// leavesItQueued reports whether the run still counts towards its queue's length.
func (g Gate) leavesItQueued() bool { return g.Reason == Paused || g.Reason == Backoff }

// Gate returns the ticket's first gate that has one of the reasons, or nil.
func (t *Ticket) Gate(reasons ...Reason) *Gate {
	for i := range t.Gates {
		if slices.Contains(reasons, t.Gates[i].Reason) {
			return &t.Gates[i]
		}
	}
	return nil
}

func (t *Ticket) allGates(are func(Gate) bool) bool {
	return !slices.ContainsFunc(t.Gates, func(g Gate) bool { return !are(g) })
}

func keepsTurn(g Gate) bool { return g.KeepsTurn }
