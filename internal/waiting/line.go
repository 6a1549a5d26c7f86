package waiting

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// Line is what a held run is told. Its String is the annotation for people:
//
//	position 6-10, likely to start between 2026-03-02 14:05 and 14:20 UTC: waiting for a slot in ...
//
// What users wrote is all in Why, which comes last, so none of it can be taken for a position.
// A second annotation has the other fields as JSON, so that no program has to read those words.
type Line struct {
	// Position is zero while the run has no group yet, and Start while too little is known.
	Position Step   `json:"position,omitzero"`
	Start    Window `json:"start,omitzero"`
	// ControlKind and Control name the one that the run waits for, if any.
	ControlKind string `json:"controlKind,omitempty"`
	Control     string `json:"control,omitempty"`
	Why         string `json:"-"`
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

// LineOn returns the line that a run has. Whatever it cannot read is left zero, since anyone who may edit a run may edit this.
func LineOn(r *run.Run) Line {
	var line Line
	text := r.Annotations[v1alpha1.AnnotationWaiting]
	err := json.Unmarshal([]byte(r.Annotations[v1alpha1.AnnotationWaitingDetails]), &line)
	why, agrees := strings.CutPrefix(text, line.String())
	if err != nil || !agrees {
		return Line{Why: text}
	}
	line.Why = why
	return line
}

// Change is the write that gives a run the line, or takes its line away if this one is empty.
func (l Line) Change() (change run.Change) {
	if l.Why == "" {
		change.DropWaitingLine()
		return change
	}
	details, _ := json.Marshal(l) // Only a year beyond 9999 fails.
	change.SetAnnotation(v1alpha1.AnnotationWaiting, l.String())
	change.SetAnnotation(v1alpha1.AnnotationWaitingDetails, string(details))
	return change
}

// lineOf has no position yet. It makes users' text safe for any terminal, and leaves room for the position and the start.
func lineOf(wait Wait) Line {
	const room = 128
	line := Line{Why: display.Truncate(display.Printable(wait.Explanation()), run.MaxWaitingLine-room)}
	if control := wait.Control(); control != nil {
		line.ControlKind, line.Control = control.ResourceKind(), control.Name
	}
	return line
}

// sharedLines lets the thousands of runs that wait for their turn in one group share their words.
type sharedLines map[scheduler.Cause]Line

func (s sharedLines) of(wait Wait) Line {
	if !wait.isForItsTurn() && wait.Reason() != scheduler.Paused {
		return lineOf(wait)
	}
	if _, isKnown := s[wait.verdict.Cause]; !isKnown {
		s[wait.verdict.Cause] = lineOf(wait)
	}
	return s[wait.verdict.Cause]
}

// gist leaves out the start, which alone is no reason for a write.
func (l Line) gist() Line {
	l.Start = Window{}
	return l
}
