package resolution

import (
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/run"
)

// Record is the stored account of a request's failures. Later releases must go on reading it.
type Record struct {
	// Attempt is the last one that failed, at Last.
	Attempt int       `json:"attempt"`
	Last    time.Time `json:"last"`
	// First is the first failure, and Since the first of an unbroken series in the current Class and Symptom.
	First   time.Time `json:"first"`
	Since   time.Time `json:"since"`
	Class   Class     `json:"class"`
	Symptom Symptom   `json:"symptom,omitempty"`
	// Slow is true if the attempt held a resolver's worker for long.
	Slow bool `json:"slow,omitzero"`
	// Reason and Cause are those of the last real failure. Tekton's timeout stands here only until there is one.
	Reason string `json:"reason"`
	Cause  string `json:"cause"`
	// BudgetSeconds and AmbiguousBudgetSeconds are for readers who may not see usher's settings.
	BudgetSeconds          int64 `json:"budgetSeconds,omitzero"`
	AmbiguousBudgetSeconds int64 `json:"ambiguousBudgetSeconds,omitzero"`
}

// Record returns the request's record. A damaged one counts as none.
func (r *Request) Record() (Record, bool) {
	stored, found := r.StatusAnnotations[v1alpha1.StatusAnnotationRetry]
	if !found {
		return Record{}, false
	}
	var record Record
	err := json.Unmarshal([]byte(stored), &record)
	hasNoClass := record.Class != Transient && record.Class != Ambiguous
	if err != nil || record.Attempt < 1 || record.First.IsZero() || hasNoClass {
		return Record{}, false
	}
	// The first release stored neither.
	if record.Reason == ReasonTimedOut && record.Class == Transient {
		record.Symptom, record.Slow = Timeout, true
	}
	return record, true
}

// String is the record as it is stored.
func (r Record) String() string {
	// Only a year beyond 9999 fails, and an empty record reads back as none.
	encoded, _ := json.Marshal(r, apijson.Options)
	return string(encoded)
}

// Retry is a request that has failed, and that usher has kept undecided.
type Retry struct {
	*Request

	Record Record
}

// Retrying returns the request as a Retry, if it is one.
func (r *Request) Retrying() (Retry, bool) {
	if r.Outcome() != run.Unfinished || r.Fetched || r.IsDuplicate() {
		return Retry{}, false
	}
	record, found := r.Record()
	return Retry{r, record}, found
}

// Cause is the last real failure, fit to show. The first release stored it with its credentials.
func (r Retry) Cause() string {
	cause, _ := after(fetchFailed, r.Record.Cause)
	return Redact(cause)
}

// StoredDeadline is when usher gives up, by the budgets in the record. It is zero if the record has none.
func (r Retry) StoredDeadline() time.Time {
	budget, ambiguousBudget := r.Record.BudgetSeconds, r.Record.AmbiguousBudgetSeconds
	if budget == 0 && ambiguousBudget == 0 {
		return time.Time{}
	}
	return Policy{Budget: time.Duration(budget) * time.Second, AmbiguousBudget: time.Duration(ambiguousBudget) * time.Second}.Deadline(r)
}

// isUnanswered is true while the resolver works on the current attempt.
// It stays so if the origin hangs, which the resolver does not report.
func (r Retry) isUnanswered() bool { return r.Attempt() > r.Record.Attempt }

// asked is when the current attempt began. The first release did not store that.
func (r Retry) asked() time.Time {
	if asked := r.AttemptTime(); !asked.IsZero() {
		return asked
	}
	return r.Record.Last
}

// moment tells what state the attempts are in at one time.
type moment struct {
	now time.Time
	// turn is how long an attempt can hold a resolver's worker. pauseAfter is just before the resolver would start it again by itself.
	turn, pauseAfter time.Duration
}

func (p Policy) at(now time.Time) moment {
	return moment{now: now, turn: p.FetchTimeout + 2*time.Second, pauseAfter: p.FetchTimeout * 5 / 6}
}

// isOut reports whether the current attempt may still be answered.
func (m moment) isOut(r Retry) bool {
	return r.isUnanswered() && m.now.Sub(r.asked()).Abs() < m.turn
}

// isSlow reports whether the last attempt that has ended held a resolver's worker for long.
func (m moment) isSlow(r Retry) bool {
	return r.Record.Slow || r.Attempt() > r.Record.Attempt+1 || r.isUnanswered() && !m.isOut(r)
}

// holdsAWorker allows for the fetch that the storing of a failure causes unless the request is paused by then.
func (m moment) holdsAWorker(r Retry) bool {
	if r.isUnanswered() || r.Attempt() == 1 {
		return m.isOut(r)
	}
	took := r.Record.Last.Sub(r.asked())
	return took < m.pauseAfter && m.now.Sub(r.Record.Last).Abs() < took
}
