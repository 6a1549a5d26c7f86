package run

import "time"

// Earliest returns the earlier of two times, where zero is never.
func Earliest(a, b time.Time) time.Time {
	isEarlier := !b.IsZero() && b.Before(a)
	if a.IsZero() || isEarlier {
		return b
	}
	return a
}
