package scheduler

import (
	"slices"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// Problem is something about a run that its user or an admin should look into.
type Problem struct {
	Run     *run.Run
	Kind    ProblemKind
	Message string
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

// addIfUnheld reports, once, a run that both the webhook and the gate have let past a queue.
func (b *builder) addIfUnheld(state *runState) {
	info := state.info
	if info.stamped || info.shown != running || state.explained || info.Run.GateIsOpenByUID() {
		return
	}
	i := slices.IndexFunc(info.Memberships, func(m concurrency.Membership) bool {
		_, wasSeen := info.Run.Labels[m.Control.Label()]
		return m.Control.Acts() && !m.Control.Cancels() && info.Run.Created.After(m.Control.Since) && !wasSeen
	})
	if i >= 0 {
		state.explained = true
		message := "usher's webhook did not see this run, so it has started without waiting for its turn under " +
			info.Memberships[i].Control.String()
		b.out.problems = append(b.out.problems, Problem{Run: info.Run, Kind: NotHeld, Message: message})
	}
}
