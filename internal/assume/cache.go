// Package assume remembers what usher has written to runs, until the informers show it.
//
// Without that, the pass after a release would still see the run held, and give its slot away again.
//
//	           Begin                 End: stored, or the run has moved on
//	idle ───────────────► in flight ─────────────────────────────────────► seen ──► idle, once the informer has that version
//	 ▲                     │     │
//	 └──── End: unsent ────┘     │ End: failed
//	                             ▼
//	                        backing off ──► due: the next pass decides anew, so no write is ever sent again as it was
//
// A release that has failed keeps its slots for as long as it may have been stored, and through a short outage of a webhook.
// A new leader starts with an empty Cache. What must outlast a leader is a Record, which is stored on the run.
package assume

import (
	"cmp"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/run"
)

// Cache has the runs that have been written to. Its methods may be called at the same time. The zero value is empty.
type Cache struct {
	mu   sync.Mutex
	runs map[types.UID]*writes
}

// Status is what a pass has to know of the writes to one run. The zero value is that of a run with none.
type Status struct {
	// IsBusy is true while a write is under way, has failed, or has yet to show in the informer.
	IsBusy bool
	// MayHaveStarted is true of a run that looks held while its release is under way, or may have been stored.
	MayHaveStarted bool
	IsCancelling   bool
	// MayYetBeCancelled is true if the latest write is a cancel that has not been refused, nor failed for long.
	MayYetBeCancelled bool
	// GivesWay is true once a run's releases have hung for long.
	// None is sent until the last can no longer be stored, and others have had a turn.
	GivesWay bool
	// WasRefused is true once the API server has turned a release down.
	WasRefused bool
	// Write and Note are the attempts of each kind. A note changes a run's stamps, and gives no slot.
	Write, Note Attempt
}

// Observe takes the informer's version of a run. It returns the newest version that is known, and the status that goes with that.
func (c *Cache) Observe(cached *run.Run) (*run.Run, Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.runs[cached.UID]
	if w == nil {
		return cached, Status{}
	}
	latest := w.overlay(cached)
	return latest, w.status()
}

// Forget must be told of each run that no pass looks at any more.
func (c *Cache) Forget(uid types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.runs, uid)
}

// Begin assumes a write. It must be followed by End or Unsent. It returns when the run's last write failed, or zero if that did not.
func (c *Cache) Begin(write Write) (lastFailure time.Time) {
	c.begin(write.Run, func(w *writes) { w.write.Begin(); w.kind, lastFailure = write.Kind, w.failedAt })
	return lastFailure
}

// Unsent takes back a write that was never sent.
func (c *Cache) Unsent(write Write) {
	c.update(write.Run, func(w *writes) { w.write.InFlight = false })
}

// End notes the result of a write.
func (c *Cache) End(write Write, result Result, now time.Time) (outcome Outcome) {
	c.update(write.Run, func(w *writes) { outcome = w.end(write, result, now) })
	return outcome
}

// noteGap keeps a record that changes often from costing a write each time.
const noteGap = 5 * time.Second

// BeginNote must be followed by EndNote.
func (c *Cache) BeginNote(r *run.Run) { c.begin(r, func(w *writes) { w.note.Begin() }) }

// EndNote notes whether a note has been stored.
func (c *Cache) EndNote(r *run.Run, isStored bool, now time.Time) {
	c.update(r, func(w *writes) {
		if isStored {
			w.note = Attempt{RetryAt: now.Add(noteGap)}
		} else {
			w.note.Fail(now)
		}
	})
}

func (c *Cache) begin(r *run.Run, change func(*writes)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.runs == nil {
		c.runs = map[types.UID]*writes{}
	}
	if c.runs[r.UID] == nil {
		c.runs[r.UID] = &writes{}
	}
	change(c.runs[r.UID])
}

// update gives a run that has been forgotten a state to throw away.
func (c *Cache) update(r *run.Run, change func(*writes)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(cmp.Or(c.runs[r.UID], &writes{}))
}
