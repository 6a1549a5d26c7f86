package resolution

import (
	"time"

	"github.com/tekton-usher/usher/internal/run"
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

// Deadline is when the request's budget is spent. The controller may end it sooner: see timeouts.
func (p Policy) Deadline(r Retry) time.Time { return p.deadlineWith(r, r.Precedent()) }

func (p Policy) deadlineWith(r Retry, precedent Precedent) time.Time {
	record := r.Record
	long := record.First.Add(p.Budget)
	if record.Class == Transient {
		return long
	}
	// An origin that refused connections and now answers 503 as it starts gets the short budget from then on.
	short := run.Earliest(record.Since.Add(p.AmbiguousBudget), record.First.Add(max(p.Budget, p.AmbiguousBudget)))
	if isExcused(record.Symptom, precedent) {
		return run.Latest(long, short)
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

// timeouts counts the probes of an outage that have timed out, for requests that have never had another answer.
type timeouts struct {
	all         int
	byReference map[Reference]int
}

func hasOnlyTimedOut(r Retry) bool {
	return r.Record.Symptom == Timeout && r.Record.Since.Equal(r.Record.First)
}

func (m moment) countTimeouts(o outage) timeouts {
	counted := timeouts{byReference: map[Reference]int{}}
	for _, r := range o {
		if hasOnlyTimedOut(r) && !m.isOut(r) {
			counted.all += r.Attempt() - 1
			counted.byReference[r.Reference] += r.Attempt() - 1
		}
	}
	return counted
}

// rulesOut reports whether the fetch likely always takes too long.
// It counts probes and not time, since those wait for other tenants' turns.
func (t timeouts) rulesOut(r Retry, precedent Precedent) bool {
	const enough = 2
	switch {
	case !hasOnlyTimedOut(r), precedent == SameReference:
		return false
	case precedent == SameHost:
		return t.byReference[r.Reference] >= enough
	default:
		return t.all >= enough
	}
}
