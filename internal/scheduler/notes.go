package scheduler

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

const (
	// noteGap keeps a record that changes often from costing a write each time.
	noteGap = 5 * time.Second
	// maxNoteTries ends the attempts for a run whose updates a policy refuses. Its record then lasts as long as this leader.
	maxNoteTries = 10
)

// Note brings a run's stamps up to date: its Record, its late labels and its gate. It gives no slot, so no other write waits for it.
type Note struct {
	Run    *run.Run
	Change run.Change
}

type noteState struct {
	attempt

	// record is the stamp of the run's Record, and labels are its concurrency.LateLabels. Each is empty while the run has that.
	record string
	labels map[string]string
}

func (s *runState) setInfo(info *RunInfo) {
	s.info, s.note.record, info.remembered = info, "", s
	// A write to a run at its gate waits until Tekton has merged the Pipeline's labels.
	if info.ended || info.shown == absent || info.isAtGate() && !info.Run.Resolved {
		return
	}
	if stamp := info.record.stamp(info, info.shown.hasSlot()); stamp != info.Run.Annotations[v1alpha1.AnnotationQueueRecord] {
		s.note.record = stamp
	}
}

func (b *builder) addNote(state *runState) {
	if state.write.inFlight || state.write.keepsSlot {
		return
	}
	// A run may be stranded without the change to its gate, so that is tried for as long as it takes.
	note, change := &state.note, b.gateChange(state.info)
	if note.record != "" && note.failures < maxNoteTries {
		change.SetAnnotation(v1alpha1.AnnotationQueueRecord, note.record)
	}
	// A run that only waits for its confirmation is about to get its labels with its release.
	if note.failures < maxNoteTries && !state.isUnconfirmed() {
		for key, value := range note.labels {
			change.SetLabel(key, value)
		}
	}
	switch {
	case change.IsZero():
	case note.isDue(b.out.Now):
		b.out.Notes = append(b.out.Notes, Note{Run: state.info.Run, Change: change})
	default:
		b.wakeAt(note.retryAt)
	}
}

// withoutOvertaken leaves out the notes for runs that an action is about to write to.
func withoutOvertaken(notes []Note, actions []Action) []Note {
	if len(notes) == 0 {
		return nil
	}
	written := sets.New[types.UID]()
	for _, action := range actions {
		written.Insert(action.Run.UID)
	}
	return slices.DeleteFunc(slices.Clone(notes), func(note Note) bool { return written.Has(note.Run.UID) })
}

// RecordNote notes the result of writing a Note.
func (c *Cache) RecordNote(note Note, err error, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.run(note.Run)
	if err != nil {
		state.note.fail(now)
		return
	}
	state.note.attempt = attempt{retryAt: now.Add(noteGap)}
}
