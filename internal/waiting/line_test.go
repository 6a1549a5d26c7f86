package waiting_test

import (
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/waiting"
)

func TestStepOf(t *testing.T) {
	for position, want := range map[int]string{
		1: "1", 2: "2", 3: "3", 4: "4-5", 5: "4-5", 6: "6-10", 10: "6-10", 11: "11-20", 21: "21-50", 50: "21-50", 51: "51-100",
		186: "101-200", 201: "201-500", 5000: "2001-5000", 5001: "5001-10000",
	} {
		if got := waiting.StepOf(position).String(); got != want {
			t.Errorf("position %d is %s; want %s", position, got, want)
		}
	}
}

func TestLineIsReadBackAsItWasWritten(t *testing.T) {
	at := func(day, hour, minute int) time.Time { return time.Date(2026, 3, day, hour, minute, 0, 0, time.UTC) }
	for text, line := range map[string]waiting.Line{
		"waiting for a fetch":      {Why: "waiting for a fetch"},
		"position 2: for a slot":   {Position: waiting.StepOf(2), ControlKind: "ConcurrencyControl", Control: "c", Why: "for a slot"},
		"position 1: position 9: ": {Position: waiting.StepOf(1), Why: "position 9: "},
		"position 6-10, likely to start between 2026-03-02 14:05 and 14:20 UTC: for a slot": {
			Position: waiting.StepOf(7), Start: waiting.Window{From: at(2, 14, 5), To: at(2, 14, 20)}, Why: "for a slot",
		},
		"position 3, likely to start between 2026-03-02 23:50 and 2026-03-03 00:10 UTC: for a slot": {
			Position: waiting.StepOf(3), Start: waiting.Window{From: at(2, 23, 50), To: at(3, 0, 10)}, Why: "for a slot",
		},
	} {
		if got := line.String(); got != text {
			t.Errorf("got %q; want %q", got, text)
		}
		r := runtest.PipelineRun("a").Run
		line.Change().Apply(r)
		if got := waiting.LineOn(r); got != line {
			t.Errorf("%q is read as %+v", text, got)
		}
		if r.Annotations[v1alpha1.AnnotationWaiting] = "soon"; waiting.LineOn(r) != (waiting.Line{Why: "soon"}) {
			t.Errorf("an edited line is read as %+v", waiting.LineOn(r))
		}
	}
}
