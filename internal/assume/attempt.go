package assume

import "time"

const firstRetry, lastRetry = 100 * time.Millisecond, 10 * time.Second

// Attempt is the state of a request that goes on in the background. The zero value is due.
type Attempt struct {
	InFlight bool
	// Failures counts those in a row.
	Failures int
	RetryAt  time.Time
}

// IsDue reports whether the request may be made now.
func (a Attempt) IsDue(now time.Time) bool { return !a.InFlight && !a.RetryAt.After(now) }

// Begin notes that the request is under way.
func (a *Attempt) Begin() { a.InFlight = true }

// Fail puts the next try off, twice as long each time.
func (a *Attempt) Fail(now time.Time) {
	const maxDoublings = 10
	a.InFlight, a.RetryAt = false, now.Add(min(firstRetry<<min(a.Failures, maxDoublings), lastRetry))
	a.Failures++
}
