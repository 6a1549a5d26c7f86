package scheduler

import (
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

const (
	// noteGap keeps a record that changes often from costing a write each time.
	noteGap = 5 * time.Second
	// maxNoteTries ends the attempts for a run whose updates a policy refuses. Its record then lasts as long as this leader.
	maxNoteTries = 10
)

// Note brings the stamp of a run's Record up to date. It decides nothing, so no other write waits for it.
type Note struct {
	Run    *run.Run
	Change run.Change
}

type noteState struct {
	attempt

	// wanted is empty while the stamp is current.
	wanted string
}

func (s *runState) setInfo(info *RunInfo) {
	s.info, s.note.wanted, info.remembered = info, "", s
	if info.ended || info.shown == absent {
		return
	}
	if stamp := info.record.stamp(info, info.shown.hasSlot()); stamp != info.Run.Annotations[v1alpha1.AnnotationQueueRecord] {
		s.note.wanted = stamp
	}
}

func (b *builder) addNote(state *runState) {
	note := &state.note
	switch {
	case note.wanted == "", note.failures >= maxNoteTries, state.write.inFlight, state.write.keepsSlot:
	case note.isDue(b.out.Now):
		var change run.Change
		change.SetAnnotation(v1alpha1.AnnotationQueueRecord, note.wanted)
		b.out.Notes = append(b.out.Notes, Note{Run: state.info.Run, Change: change})
	default:
		b.wakeAt(note.retryAt)
	}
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
