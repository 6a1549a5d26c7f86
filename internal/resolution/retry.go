package resolution

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math"
	"regexp"
	"time"

	"github.com/tekton-usher/usher/internal/run"
)

const (
	// lastChance is how long Tekton's timeout is kept back past the deadline, so
	// that the attempt made at the deadline can finish.
	lastChance = 10 * time.Second
	// silence is how long an attempt may go unanswered before the resolver is woken again.
	silence  = time.Minute
	maxCause = 2048
)

// Policy holds the admin's settings.
type Policy struct {
	Budget, AmbiguousBudget    time.Duration
	InitialBackoff, MaxBackoff time.Duration
	Classifier                 Classifier
}

// Deadline is when the record's budget is spent. An origin that refused
// connections and now answers 503 as it starts gets the short budget from then on.
func (p Policy) Deadline(r Record) time.Time {
	if r.Class == Transient {
		return r.First.Add(p.Budget)
	}
	deadline := r.Since.Add(p.AmbiguousBudget)
	if overall := r.First.Add(max(p.Budget, p.AmbiguousBudget)); overall.Before(deadline) {
		return overall
	}
	return deadline
}

// Ruling is what happens to a write that fails a request.
type Ruling uint8

const (
	// Pass stores the write as it is.
	Pass Ruling = iota
	// Retry stores the Record, and leaves the request undecided.
	Retry
	// Refuse stores nothing. Each stored write wakes the resolver, which would fetch again at once.
	Refuse
	// GiveUp stores the failure with the verdict's reason and message.
	GiveUp
)

// Verdict is a ruling and what it needs.
type Verdict struct {
	Ruling          Ruling
	Record          Record
	Reason, Message string
}

// Judge rules on a write to a request's status. It enforces the budget alone, so a dead controller hangs nothing.
func (p Policy) Judge(old, updated *Request, now time.Time) Verdict {
	if updated.Outcome() != run.Failed || old.Outcome() != run.Unfinished || old.IsDuplicate() {
		return Verdict{}
	}
	failure := updated.Condition
	if gaveUp.MatchString(failure.Message) {
		return Verdict{} // The API server is calling the hook again for the same write.
	}
	class := p.Classifier.Classify(old.Resolver(), failure.Reason, failure.Message)
	if class == Permanent {
		return Verdict{}
	}
	record, retrying := old.Record()
	if record.First.After(now.Add(time.Minute)) {
		record, retrying = Record{}, false // A record from the future would never be spent.
	}
	// Past its one minute, Tekton writes its timeout whenever it is woken. That says nothing about this attempt.
	if retrying && failure.Reason == ReasonTimedOut {
		if now.Before(p.Deadline(record).Add(lastChance)) {
			return Verdict{Ruling: Refuse, Record: record}
		}
		return giveUp(record.Reason, record.Cause, old.Attempt())
	}

	next := Record{
		Attempt: old.Attempt(), Last: now, First: cmp.Or(record.First, now), Since: now,
		Class: class, Reason: failure.Reason, Cause: run.Truncate(failure.Message, maxCause),
	}
	if record.Class == class {
		next.Since = record.Since
	}
	spent := !now.Before(p.Deadline(next))
	switch {
	case spent && !retrying:
		return Verdict{}
	case spent:
		return giveUp(failure.Reason, failure.Message, next.Attempt)
	case record.Attempt >= next.Attempt:
		return Verdict{Ruling: Refuse, Record: record}
	default:
		return Verdict{Ruling: Retry, Record: next}
	}
}

var gaveUp = regexp.MustCompile(` \(usher gave up after \d+ attempts?\)$`)

func giveUp(reason, cause string, attempts int) Verdict {
	return Verdict{Ruling: GiveUp, Reason: reason, Message: fmt.Sprintf("%s (usher gave up after %s)", cause, run.Count(attempts, "attempt"))}
}

// NextAttempt says when to wake the resolver for attempt number r.Attempt()+1, if at all.
func (p Policy) NextAttempt(r *Request) (time.Time, bool) {
	record, retrying := r.Record()
	if !retrying || r.Outcome() != run.Unfinished || r.Fetched {
		return time.Time{}, false
	}
	deadline := p.Deadline(record)
	due := record.Last.Add(p.backoff(r, record.Attempt))
	if due.After(deadline) {
		due = deadline
	}
	// An attempt has no answer when its origin hangs, or when the write of its
	// failure was lost. Waking Tekton now and then ends the request either way.
	unanswered := max(r.Attempt()-record.Attempt, 0)
	return due.Add(time.Duration(min(unanswered, math.MaxInt16)) * silence), true
}

// backoff doubles, and adds up to a quarter so that the requests behind one
// origin spread out. The jitter is a hash, so every replica computes the same.
func (p Policy) backoff(r *Request, attempt int) time.Duration {
	wait := p.InitialBackoff
	for i := 1; i < attempt && wait > 0 && wait < p.MaxBackoff; i++ {
		wait *= 2
	}
	wait = min(wait, p.MaxBackoff)
	hash := fnv.New32a()
	fmt.Fprintf(hash, "%d %s", attempt, r.UID)
	const steps = 256
	return wait + wait/4/steps*time.Duration(hash.Sum32()%steps)
}
