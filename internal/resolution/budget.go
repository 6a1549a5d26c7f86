package resolution

import (
	"time"

	"github.com/tekton-usher/usher/internal/times"
)

// lastChance is how long an attempt that is under way at the deadline may still take.
const lastChance = 10 * time.Second

// Policy holds the admin's settings.
type Policy struct {
	Budget, AmbiguousBudget    time.Duration
	InitialBackoff, MaxBackoff time.Duration
	// FetchTimeout is how long a resolver works on one attempt.
	FetchTimeout time.Duration
	Classifier   Classifier
}

// Precedent is what has been fetched successfully before, in a request's namespace. That is no typo.
type Precedent string

// The values of v1alpha1.AnnotationKnown.
const (
	NoPrecedent   Precedent = ""
	SameHost      Precedent = "host"
	SameReference Precedent = "reference"
)

// Deadline is when the request's budget is spent.
func (p Policy) Deadline(r Retry) time.Time { return p.deadlineWith(r, r.Precedent()) }

func (p Policy) deadlineWith(r Retry, precedent Precedent) time.Time {
	record := r.Record
	long := record.First.Add(p.Budget)
	if record.Class == Transient {
		return long
	}
	// An origin that refused connections and now answers 503 as it starts gets the short budget from then on.
	short := times.Earliest(record.Since.Add(p.AmbiguousBudget), record.First.Add(max(p.Budget, p.AmbiguousBudget)))
	if isExcused(record.Symptom, precedent) {
		return times.Latest(long, short)
	}
	return short
}

// isExcused reports whether a precedent shows an ambiguous failure to be an outage.
func isExcused(symptom Symptom, precedent Precedent) bool {
	if symptom == UnknownHost {
		return precedent != NoPrecedent
	}
	return precedent == SameReference && symptom != MissingSecret
}
