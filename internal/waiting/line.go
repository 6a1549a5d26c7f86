package waiting

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
)

// Line is the annotation's value:
//
//	position 6-10, likely to start between 2026-03-02 14:05 and 14:20 UTC: waiting for a slot in ...
//
// What users wrote is all in Why, which comes last, so none of it can be taken for a position.
type Line struct {
	// Position is zero while the run has no group yet, and Start while too little is known.
	Position Step
	Start    Window
	Why      string
}

// Step is a range of positions in a queue, both included.
type Step struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// Window is a range of whole minutes.
type Window struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// StepOf is exact up to 3, and beyond that ends at 5, 10, 20, 50, 100 and so on.
func StepOf(position int) Step {
	const lastExact = 3
	if position <= lastExact {
		return Step{position, position}
	}
	for from, scale := lastExact+1, 1; ; scale *= 10 {
		for _, to := range []int{5 * scale, 10 * scale, 20 * scale} {
			if position <= to {
				return Step{from, to}
			}
			from = to + 1
		}
	}
}

func (s Step) String() string {
	if s.From == s.To {
		return strconv.Itoa(s.From)
	}
	return fmt.Sprintf("%d-%d", s.From, s.To)
}

const minuteLayout = "2006-01-02 15:04"

func (w Window) String() string {
	from, to := w.From.UTC(), w.To.UTC()
	end := to.Format(minuteLayout)
	if from.Format(time.DateOnly) == to.Format(time.DateOnly) {
		end = to.Format("15:04")
	}
	return fmt.Sprintf("between %s and %s UTC", from.Format(minuteLayout), end)
}

func (l Line) String() string {
	switch {
	case l.Position == Step{}:
		return l.Why
	case l.Start.From.IsZero():
		return fmt.Sprintf("position %s: %s", l.Position, l.Why)
	default:
		return fmt.Sprintf("position %s, likely to start %s: %s", l.Position, l.Start, l.Why)
	}
}

// newLine makes users' text safe for any terminal, and leaves room for the position and the start.
func newLine(position int, why string) Line {
	const room = 128
	return Line{Position: StepOf(position), Why: display.Truncate(display.Printable(why), run.MaxWaitingLine-room)}
}

var linePrefix = regexp.MustCompile(`^position (\d+)(?:-(\d+))?(?:, likely to start between (\S+) (\S+) and (?:(\S+) )?(\S+) UTC)?: `)

// Parse reads a line back. Whatever it cannot read is left zero, since anyone who may edit a run may edit this.
func Parse(text string) Line {
	parts := linePrefix.FindStringSubmatch(text)
	if parts == nil {
		return Line{Why: text}
	}
	first, last, fromDay, fromTime, toDay, toTime := parts[1], parts[2], parts[3], parts[4], parts[5], parts[6]
	line := Line{Why: text[len(parts[0]):]}
	line.Position.From, _ = strconv.Atoi(first)
	line.Position.To, _ = strconv.Atoi(cmp.Or(last, first))
	line.Start.From, _ = time.Parse(minuteLayout, fromDay+" "+fromTime)
	line.Start.To, _ = time.Parse(minuteLayout, cmp.Or(toDay, fromDay)+" "+toTime)
	return line
}

// gist leaves out the start, which alone is no reason for a write.
func (l Line) gist() Line { return Line{Position: l.Position, Why: l.Why} }
