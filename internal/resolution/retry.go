package resolution

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
)

const (
	// slowAnswer is how long a failure may take before its origin is probed as sparingly as one that hangs.
	slowAnswer = 10 * time.Second
	maxCause   = 2048
)

// Ruling is what happens to a write to a request's status.
type Ruling uint8

const (
	// Pass stores the write as it is.
	Pass Ruling = iota
	// Postpone stores the Record, and leaves the request undecided.
	Postpone
	// Refuse stores nothing. Each stored write wakes the resolver, which would fetch again at once.
	Refuse
	// GiveUp stores the failure with the verdict's reason and message.
	GiveUp
)

// Verdict is a ruling and what it needs.
type Verdict struct {
	Ruling Ruling
	Record Record
	// Until is when a refusal ends.
	Until           time.Time
	Reason, Message string
}

// Judge rules on a write to a request's status. It enforces the budget alone, so a dead controller hangs nothing.
func (p Policy) Judge(old, updated *Request, now time.Time) Verdict {
	if until, isRefused := refusesEarlyOrStale(old, updated, now); isRefused {
		return Verdict{Ruling: Refuse, Until: until}
	}
	if updated.Outcome() != run.Failed || old.Outcome() != run.Unfinished || old.IsDuplicate() {
		return Verdict{}
	}
	failure := updated.Condition
	if updated.Ending() != "" {
		return Verdict{} // That is the controller's write, or the API server is calling the hook again for the same one.
	}
	record, retrying := old.Record()
	if record.First.After(now.Add(time.Minute)) {
		record, retrying = Record{}, false // A record from the future would never be spent.
	}
	if stored := (Retry{old, record}); retrying && stored.isNoNews(failure) {
		if deadline := p.Deadline(stored); now.Before(deadline.Add(lastChance)) {
			return Verdict{Ruling: Refuse, Until: deadline}
		}
		return stored.giveUp()
	}
	found := p.Classifier.diagnose(old.Resolver(), failure.Reason, failure.Message)
	if wasPaused := old.Generation > 1; wasPaused && isAboutParams(failure) {
		found = ambiguous // The complaint may be about a pause that has just ended.
	}
	if found.class == Permanent {
		return Verdict{}
	}

	next := Retry{old, p.nextRecord(old, record, failure, found, now)}
	switch deadline := p.Deadline(next); {
	case !now.Before(deadline) && !retrying:
		return Verdict{}
	case !now.Before(deadline):
		return next.giveUp()
	case record.Attempt >= old.Attempt():
		return Verdict{Ruling: Refuse, Until: deadline}
	default:
		return Verdict{Ruling: Postpone, Record: next.Record}
	}
}

// refusesEarlyOrStale finds the writes of Tekton's that it is to repeat later, from a newer copy.
func refusesEarlyOrStale(old, updated *Request, now time.Time) (until time.Time, isRefused bool) {
	stored, _ := old.Record()
	written, _ := updated.Record()
	switch inProgress := updated.Outcome() == run.Unfinished && !updated.Fetched; {
	case updated.Outcome() == run.Succeeded:
		until = updated.DeferredUntil()
	case old.Fetched && old.Outcome() == run.Unfinished && updated.Outcome() == run.Failed, inProgress && written.Last.Before(stored.Last):
		return now, true // An older Tekton answers a conflict by writing its own copy of the status over the data or the record.
	}
	return until, now.Before(until)
}

// isNoNews reports whether a failure says nothing about the origin. Past its one minute, Tekton writes its timeout whenever it is woken.
// And an older resolver complains of a paused request's parameters.
func (r Retry) isNoNews(failure run.Condition) bool {
	return failure.Reason == ReasonTimedOut || r.Paused && isAboutParams(failure)
}

func isAboutParams(failure run.Condition) bool {
	return strings.HasPrefix(failure.Message, "invalid resource request ")
}

func (p Policy) nextRecord(r *Request, last Record, failure run.Condition, found diagnosis, now time.Time) Record {
	// A first attempt's time is mostly spent in the resolver's queue.
	tookLong := r.Attempt() > 1 && !r.AttemptTime().IsZero() && now.Sub(r.AttemptTime()) >= slowAnswer
	next := Record{
		Attempt: r.Attempt(), Last: now, First: cmp.Or(last.First, now), Since: now,
		Class: found.class, Symptom: found.symptom, Slow: found == timedOut || tookLong,
		Reason: failure.Reason, Cause: display.Truncate(Redact(failure.Message), maxCause),
		BudgetSeconds: int64(p.Budget.Seconds()), AmbiguousBudgetSeconds: int64(p.AmbiguousBudget.Seconds()),
	}
	if last.First.IsZero() && r.Attempt() > 1 {
		next.First = cmp.Or(r.Created, now) // The record was lost while no webhook answered.
	}
	if found == (diagnosis{last.Class, last.Symptom}) {
		next.Since = last.Since
	}
	return next
}

const (
	timeoutHint = "; the origin hangs, or the fetch needs longer than its resolver's fetch-timeout and usher's resolution.fetchTimeout"
	runIsEnding = " (usher stopped retrying, as the run is ending)"
)

func (r Retry) giveUp() Verdict {
	message := Redact(r.Record.Cause)
	if r.Record.Symptom == Timeout || r.Attempt() > r.Record.Attempt+1 {
		message += timeoutHint
	}
	message += fmt.Sprintf(" (usher gave up after %s)", display.Count(r.Attempt(), "attempt"))
	return Verdict{Ruling: GiveUp, Reason: r.Record.Reason, Message: message}
}

// Ending is why usher has let a request fail. The failure's message says the same for people.
type Ending string

// The endings.
const (
	BudgetSpent Ending = "BudgetSpent"
	RunEnding   Ending = "RunEnding"
)

// Ending is empty unless usher has ended the request's retries.
func (r *Request) Ending() Ending {
	return Ending(r.StatusAnnotations[v1alpha1.StatusAnnotationRetriesEnded])
}
