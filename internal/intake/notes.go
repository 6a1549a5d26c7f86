package intake

import (
	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

// maxNoteTries ends the attempts for a run whose updates a policy refuses. Its record then lasts as long as this leader.
const maxNoteTries = 10

// Note brings a run's stamps up to date: its record, its late labels and its gate. It gives no slot, so no other write waits for it.
// It is dropped if the run is written to for another reason.
type Note struct {
	Run    *run.Run
	Change run.Change
}

// note has the annotation of the run's record, and its concurrency.LateLabels. Each is empty while the run has that.
type note struct {
	record string
	labels map[string]string
}

func (p *RunInfo) recordToStore() string {
	// A write to a run at its gate waits until Tekton has merged the Pipeline's labels.
	if p.hasEnded || p.shown == absent || p.isAtGate() && !p.Run.Resolved {
		return ""
	}
	if annotation := p.annotationOf(p.record, p.shown.HasSlot()); annotation != p.Run.Annotations[v1alpha1.AnnotationQueueRecord] {
		return annotation
	}
	return ""
}

func (b *builder) addNote(state *runState) {
	if state.writes.Write.InFlight || state.writes.MayHaveStarted {
		return
	}
	// A run may be stranded without the change to its gate, so that is tried for as long as it takes.
	change, attempt := b.gateChange(state.info), state.writes.Note
	if state.note.record != "" && attempt.Failures < maxNoteTries {
		change.SetAnnotation(v1alpha1.AnnotationQueueRecord, state.note.record)
	}
	// A run that only waits for its confirmation is about to get its labels with its release.
	if attempt.Failures < maxNoteTries && !state.doubt.lasts() {
		for key, value := range state.note.labels {
			change.SetLabel(key, value)
		}
	}
	switch {
	case change.IsZero():
	case attempt.IsDue(b.now):
		b.out.Notes = append(b.out.Notes, Note{Run: state.info.Run, Change: change})
	default:
		b.wakeAt(attempt.RetryAt)
	}
}
