// Package times picks among deadlines.
package times

import "time"

// Earliest returns the earlier of two times, where zero is never.
func Earliest(a, b time.Time) time.Time {
	isEarlier := !b.IsZero() && b.Before(a)
	if a.IsZero() || isEarlier {
		return b
	}
	return a
}

// Latest returns the later of two times.
func Latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
