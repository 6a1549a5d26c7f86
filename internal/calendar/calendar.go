// Package calendar says when a control's pauses begin and end.
package calendar

import (
	"time"

	"github.com/robfig/cron/v3"

	"github.com/tekton-usher/usher/internal/times"
)

// Calendar is a control's pauses.
type Calendar []pause

// pause has either a schedule and a duration, or a window.
type pause struct {
	schedule *cron.SpecSchedule
	duration time.Duration
	window   Window
}

// Window is a stretch of time that includes From, and not Until. The zero value is none.
type Window struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	// MayGoOn is true if more pauses follow without a gap than are worth a look.
	MayGoOn bool `json:"mayGoOn,omitzero"`
}

// Contains reports whether t is in the window.
func (w Window) Contains(t time.Time) bool { return !t.Before(w.From) && t.Before(w.Until) }

// maxLooks bounds the time that At takes to a few milliseconds. It covers a weekend that is made of single minutes.
const maxLooks = 5000

// At returns the pause that now is in, or else the next one. Pauses that touch or overlap count as one.
func (c Calendar) At(now time.Time) (found Window) {
	for _, p := range c {
		if next := p.firstToEndAfter(now); !next.Until.IsZero() && (found.Until.IsZero() || next.From.Before(found.From)) {
			found = next
		}
	}
	for looks, end := 0, (time.Time{}); found.Until.After(end); looks += len(c) {
		if end = found.Until; looks > maxLooks {
			found.MayGoOn = true
			break
		}
		for _, p := range c {
			if next := p.firstToEndAfter(end); next.Contains(end) {
				found.Until = times.Latest(found.Until, next.Until)
			}
		}
	}
	found.From, found.Until = found.From.UTC(), found.Until.UTC()
	return found
}

func (p pause) firstToEndAfter(t time.Time) Window {
	if p.schedule == nil {
		if p.window.Until.After(t) {
			return p.window
		}
		return Window{}
	}
	from := p.firstStartAfter(t.Add(-p.duration))
	if from.IsZero() {
		return Window{}
	}
	return Window{From: from, Until: from.Add(p.duration)}
}

// firstStartAfter asks the library about one offset of the zone at a time. Left to itself, that drops a start which the clocks skip
// in the spring, and loses a day where they move by half an hour. A start that they skip is read by the clock as it was.
func (p pause) firstStartAfter(t time.Time) (first time.Time) {
	const longestJump = 2 * time.Hour
	for from := t.Add(-longestJump).In(p.schedule.Location); ; {
		_, offset := from.Zone()
		_, change := from.ZoneBounds()
		_, nextOffset := change.Zone()
		fixed := *p.schedule
		fixed.Location = time.FixedZone("", offset)
		start := fixed.Next(times.Latest(t, from.Add(-time.Second)))
		if jump := time.Duration(max(nextOffset-offset, 0)) * time.Second; change.IsZero() || start.Before(change.Add(jump)) {
			first = times.Earliest(first, start)
		}
		if change.IsZero() || start.IsZero() || !first.IsZero() && first.Before(change) {
			return first
		}
		from = change
	}
}
