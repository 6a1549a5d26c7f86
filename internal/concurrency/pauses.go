package concurrency

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/calendar"
	"github.com/tekton-usher/usher/internal/times"
)

// The beginning and the end of a pause are edits of their control, which the clock makes. So no other code has to know the calendar.

// pauses are a control's, with what was last worked out from them.
type pauses struct {
	calendar calendar.Calendar
	last     timed[Control]
}

func pausesOf(written []v1alpha1.Pause) *pauses {
	if c, _ := calendar.Parse(written, nil); c != nil { // Validate has reported any mistake.
		return &pauses{calendar: c}
	}
	return nil
}

// timed keeps the form that some base has for a stretch of time, so that it is the same pointer throughout.
type timed[T any] struct {
	mu          sync.Mutex
	base, form  *T
	from, until time.Time
}

// at calls work unless the last form still holds. A form's until is zero if it holds for ever.
func (t *timed[T]) at(base *T, now time.Time, work func() (form *T, until time.Time)) (*T, time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Callers read the clock before they take the lock, so one may be a moment behind another.
	if isBehind := now.Before(t.from.Add(-time.Second)); t.base != base || isBehind || !t.until.IsZero() && !now.Before(t.until) {
		t.form, t.until = work()
		t.base, t.from = base, now
	}
	return t.form, t.until
}

// At returns the controls as their pauses have them at this time. It is the same pointer until a pause begins or ends.
func (c *Index) At(now time.Time) *Index {
	index, _ := c.last.at(c, now, func() (_ *Index, until time.Time) {
		sections := maps.Clone(c.sections)
		for namespace, s := range c.sections {
			sections[namespace] = s.at(now)
			until = times.Earliest(until, sections[namespace].changesAt)
		}
		return &Index{sections: sections}, until
	})
	return index
}

// ChangesAt is when one of a namespace's controls, as At has returned them, is next paused or goes on. Zero is never.
func (c *Index) ChangesAt(namespace string) (next time.Time) {
	for _, name := range [...]string{"", namespace} {
		if s := c.sections[name]; s != nil {
			next = times.Earliest(next, s.changesAt)
		}
	}
	return next
}

func (s *section) at(now time.Time) *section {
	form, _ := s.last.at(s, now, func() (_ *section, until time.Time) {
		if !slices.ContainsFunc(s.controls, func(c *Control) bool { return c.pauses != nil }) {
			return s, until
		}
		form := newSection(slices.Clone(s.controls))
		for i, c := range s.controls {
			if c.pauses != nil {
				form.controls[i], until = c.pauses.last.at(c, now, func() (*Control, time.Time) { return c.at(now) })
				form.changesAt = times.Earliest(form.changesAt, until)
			}
		}
		return form, form.changesAt
	})
	return form
}

// PauseAt returns the pause that now is in, or else the next, or the zero Window.
func (c *Control) PauseAt(now time.Time) calendar.Window {
	if c.pauses == nil {
		return calendar.Window{}
	}
	return c.pauses.calendar.At(now)
}

func (c *Control) at(now time.Time) (_ *Control, until time.Time) {
	form := *c
	if form.Pause = c.PauseAt(now); !form.Pause.Contains(now) {
		return &form, form.Pause.From
	}
	if form.PausedSince = form.Pause.From; c.Mode == v1alpha1.ControlModeEnforce {
		form.Mode, form.PausedByCalendar = v1alpha1.ControlModePaused, true
	}
	return &form, form.Pause.Until
}
