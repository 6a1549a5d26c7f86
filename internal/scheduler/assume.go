package scheduler

import (
	"errors"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/tekton-usher/usher/internal/run"
)

const (
	firstRetry, lastRetry = 100 * time.Millisecond, 10 * time.Second
	// inFlight is how long a write that got no answer may still be stored.
	inFlight = 15 * time.Second
	// patience is how many times in a row a failing webhook costs a run nothing, not even its turn.
	patience = 10
)

// AssumeCache remembers the writes that the cache has not shown yet, and those that
// failed. It is the only state that planning has, and a new leader starts with none.
type AssumeCache struct {
	mu      sync.Mutex
	entries map[types.UID]*entry
}

type entry struct {
	// seen is a newer version of the run than the cache may have.
	seen *run.Run
	// unsure is a release that may have been stored. Its slots stay taken until that is known.
	unsure      *Action
	unsureUntil time.Time
	failures    int
	retryAt     time.Time
}

// NewAssumeCache returns an empty ledger.
func NewAssumeCache() *AssumeCache { return &AssumeCache{entries: map[types.UID]*entry{}} }

// Newer reports whether a is a later version than b of the same run.
func Newer(a, b *run.Run) bool {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order > 0
}

// AffectsSchedule reports whether an update to a run can change a plan. Most of Tekton's cannot.
func AffectsSchedule(old, current *run.Run) bool {
	return old.UID != current.UID || old.SpecStatus != current.SpecStatus || old.Outcome != current.Outcome || old.Parent != current.Parent ||
		old.Deleting != current.Deleting || old.Resolved != current.Resolved || old.HasStarted() != current.HasStarted() ||
		(old.Reason == couldNotCancel) != (current.Reason == couldNotCancel) || old.Cancelling() != current.Cancelling() ||
		!maps.Equal(old.Labels, current.Labels) || !maps.Equal(old.Annotations, current.Annotations)
}

// Overlay replaces, in place, the cache's unfinished runs with any newer
// versions that writes have returned, and forgets what the cache has caught up with.
func (l *AssumeCache) Overlay(cached []*run.Run) []*run.Run {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.entries) == 0 {
		return cached
	}
	kept := make(map[types.UID]*entry, len(l.entries))
	for i, r := range cached {
		e := l.entries[r.UID]
		if e == nil {
			continue
		}
		if e.seen != nil && (e.seen.Deleting && !r.Deleting || Newer(e.seen, r)) {
			cached[i] = e.seen
		} else {
			e.seen = nil
		}
		if e.unsure != nil && !cached[i].Held() {
			*e = entry{seen: e.seen}
		}
		if e.seen != nil || e.failures > 0 {
			kept[r.UID] = e
		}
	}
	l.entries = kept
	return cached
}

// Inform marks the world's runs that are starting or deferred, and returns the releases to send again.
func (l *AssumeCache) Inform(w *Snapshot) []Action {
	l.mu.Lock()
	defer l.mu.Unlock()
	var resends []Action
	for uid, e := range l.entries {
		due := !e.retryAt.After(w.Now)
		if e.unsure != nil {
			w.Assumed.Insert(uid)
			if due {
				resends = append(resends, *e.unsure)
			}
		} else if !due {
			w.Backoff.Insert(uid)
		}
	}
	return resends
}

// Next is when the next write that failed after since may be tried again. Zero is never.
func (l *AssumeCache) Next(since time.Time) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	var next time.Time
	for _, e := range l.entries {
		if e.retryAt.After(since) {
			next = run.Earliest(next, e.retryAt)
		}
	}
	return next
}

// Stored records the run that a successful write returned.
func (l *AssumeCache) Stored(r *run.Run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries[r.UID] = &entry{seen: r}
}

// WriteOutcome is what became of a write that returned an error.
type WriteOutcome uint8

const (
	// TookEffect means that only the reply was lost.
	TookEffect WriteOutcome = iota
	// Overtaken means that the run has changed or gone, and needs a new plan.
	Overtaken
	// WillRetry means that the run is as it was, or that nobody knows.
	WillRetry
)

// Failed records a write's error, given the result of reading the run afterwards.
func (l *AssumeCache) Failed(action Action, err error, live *run.Run, readErr error, now time.Time) WriteOutcome {
	l.mu.Lock()
	defer l.mu.Unlock()
	target := action.Run
	if apierrors.IsNotFound(readErr) || readErr == nil && live.UID != target.UID {
		live, readErr = target.Clone(), nil
		live.Deleting = true
	}
	if readErr == nil && hasMovedOn(target, live) {
		l.entries[target.UID] = &entry{seen: live, retryAt: now.Add(time.Nanosecond)}
		if len(action.Change.Apply(live.Clone())) == 0 {
			return TookEffect
		}
		return Overtaken
	}

	e := l.entries[target.UID]
	if e == nil {
		e = &entry{}
		l.entries[target.UID] = e
	}
	e.retryAt = now.Add(min(firstRetry<<min(e.failures, patience), lastRetry))
	e.failures++
	if !action.Starts() {
		return WillRetry
	}
	webhookDown := strings.Contains(err.Error(), "failed calling webhook")
	if !Refused(err) && !webhookDown {
		e.unsureUntil = now.Add(inFlight)
	}
	// Only a run that is certainly still held gives up its slots, for others to pass it.
	e.unsure = &action
	if readErr == nil && !now.Before(e.unsureUntil) && (!webhookDown || e.failures > patience) {
		e.unsure = nil
	}
	return WillRetry
}

// hasMovedOn reports whether the run no longer meets the conditions of a patch that was made for target.
func hasMovedOn(target, live *run.Run) bool {
	return live.SpecStatus != target.SpecStatus || live.Held() != target.Held() || live.Cancelling() != target.Cancelling() ||
		live.Deleting != target.Deleting || live.Finished() ||
		(target.SpecStatus == run.StatusNone || target.Annotations == nil) && live.ResourceVersion != target.ResourceVersion
}

// Refused reports whether the API server turned a write down for a reason that lies in the write.
func Refused(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	switch code := status.Status().Code; code {
	case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return false
	default:
		return code >= http.StatusBadRequest && code < http.StatusInternalServerError
	}
}
