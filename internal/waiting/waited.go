package waiting

import (
	"strings"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
)

// maxWaited bounds the annotation, which each of the run's tasks inherits.
const maxWaited = 200

// NoteWaited adds to the write that starts a run how long it has waited, and for what at the last. An Event would expire within an hour.
func NoteWaited(start *run.Change, r *run.Run, now time.Time) {
	text := max(now.Sub(r.Arrived()), 0).Round(time.Second).String()
	if why := strings.TrimPrefix(LineOn(r).Why, "waiting "); why != "" {
		text += " " + why
	}
	start.SetAnnotation(v1alpha1.AnnotationWaited, display.Truncate(display.Printable(text), maxWaited))
}
