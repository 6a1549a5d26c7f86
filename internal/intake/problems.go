package intake

import (
	"slices"

	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// Problem is something about a run that its user or an admin should look into.
type Problem struct {
	Run     *run.Run
	Kind    ProblemKind
	Control *concurrency.Control
	// Mistake is what is wrong with the rule or the request.
	Mistake string
}

// ProblemKind is also the reason of the problem's Event.
type ProblemKind string

// The kinds of problem.
const (
	// RuleFailed and InvalidRequest mean that the run asks for less, or has a lower priority, than its author meant.
	RuleFailed     ProblemKind = "RuleFailed"
	InvalidRequest ProblemKind = "InvalidRequest"
	// NotHeld means that the run has started without waiting for its turn.
	NotHeld ProblemKind = "NotHeld"
)

func (b *builder) addMistakes(r *run.Run, demand concurrency.Demand) {
	// What a released run asks for was settled when it started.
	isSettled := r.Released() && assume.StoredOn(r).Holds[demand.Control.ID] != nil
	if isSettled || r.UserPending() {
		return
	}
	for _, mistake := range demand.RuleFailures {
		b.out.Problems = append(b.out.Problems, Problem{Run: r, Kind: RuleFailed, Control: demand.Control, Mistake: mistake})
	}
	for _, mistake := range demand.BadRequests {
		b.out.Problems = append(b.out.Problems, Problem{Run: r, Kind: InvalidRequest, Control: demand.Control, Mistake: mistake})
	}
}

// addIfUnheld reports, once, a run that both the webhook and the gate have let past a queue.
func (b *builder) addIfUnheld(state *runState) {
	info := state.info
	if info.Arrival.IsStamped || info.shown != scheduler.Running || state.isReportedUnheld || info.Run.GateIsOpenByUID() {
		return
	}
	i := slices.IndexFunc(info.Memberships, func(m concurrency.Membership) bool {
		_, wasSeen := info.Run.Labels[m.Control.Label()]
		return !m.Control.IsAudit() && !m.Control.Cancels() && info.Run.Created.After(m.Control.Since) && !wasSeen
	})
	if i >= 0 {
		state.isReportedUnheld = true
		b.out.Problems = append(b.out.Problems, Problem{Run: info.Run, Kind: NotHeld, Control: info.Memberships[i].Control})
	}
}
