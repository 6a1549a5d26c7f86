package scheduler

import (
	"errors"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/tekton-usher/usher/internal/run"
)

const (
	// lateWrite is how long a write that got no answer may still be stored.
	lateWrite = 15 * time.Second
	// patience is how many times in a row a failing webhook costs a run nothing, not even its turn.
	patience = 10
)

// writeState is what the Cache knows of usher's writes to one run.
type writeState struct {
	attempt

	// reason is that of the action in flight.
	reason Reason
	// seen is a newer version of the run than the informer may have.
	seen *run.Run
	// keepsSlot is true after a failed release that may have been stored, or whose run keeps its turn.
	keepsSlot   bool
	unsureUntil time.Time
	// unanswered counts the releases in a row that hung, although the API server answered a read.
	unanswered int
	// triedAt is when the last write failed.
	triedAt time.Time
	// wasRefused is true once the API server has turned a release down.
	wasRefused bool
}

// mayHaveStarted is true of a run that looks held while its release is under way, or may have been stored.
func (w *writeState) mayHaveStarted() bool {
	isReleasing := w.inFlight && Action{Reason: w.reason}.Starts()
	return isReleasing || w.keepsSlot
}

// isGivingWay is true once a run's releases have hung for long.
// None is sent until the last can no longer be stored, and others have had a turn.
func (w *writeState) isGivingWay() bool { return w.keepsSlot && w.unanswered > patience }

func (w *writeState) begin(action Action) { w.inFlight, w.reason = true, action.Reason }

func (w *writeState) isIdle() bool { return !w.inFlight && w.seen == nil && w.failures == 0 }

// overlay returns the newer of the informer's version and the one that a write has returned.
func (w *writeState) overlay(cached *run.Run) *run.Run {
	latest := cached
	isKnownDeleted := w.seen != nil && w.seen.Deleting && !cached.Deleting
	cacheIsBehind := w.seen != nil && isNewer(w.seen, cached)
	if isKnownDeleted || cacheIsBehind {
		latest = w.seen
	} else {
		w.seen = nil
	}
	if w.keepsSlot && !latest.Held() && !latest.IsBeforeGate() {
		*w = writeState{attempt: attempt{inFlight: w.inFlight}, reason: w.reason, seen: w.seen, wasRefused: w.wasRefused}
	}
	return latest
}

func isNewer(a, b *run.Run) bool {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order > 0
}

// WriteResult is what came back from an action.
type WriteResult struct {
	// Stored is the run that the write returned, unless it failed with Err.
	Stored *run.Run
	Err    error
	// Live is the run as it was read after a write that failed, or for a recheck, unless that failed with ReadErr.
	// A failed test, a refusal and a lost reply look much alike, and the run itself tells them apart.
	Live    *run.Run
	ReadErr error
}

// WriteOutcome is what became of an action.
type WriteOutcome uint8

const (
	// TookEffect means that the write is stored, even if its reply was lost.
	TookEffect WriteOutcome = iota
	// Overtaken means that there is nothing to report: the run has changed or gone, or was only read.
	Overtaken
	// WillRetry means that the write failed, and that the run is as it was or nobody knows.
	WillRetry
)

// LastFailure is when a write to the run last failed, or zero if the last one did not.
func (c *Cache) LastFailure(r *run.Run) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.run(r).write.triedAt
}

// RecordUnsent takes back an action that was assumed and never sent.
func (c *Cache) RecordUnsent(action Action) {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.run(action.Run)
	state.write.inFlight, state.stale = false, true
}

// RecordWrite notes the result of an action. Nothing is sent again as it was: the next snapshot decides anew.
func (c *Cache) RecordWrite(action Action, result WriteResult, now time.Time) WriteOutcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.run(action.Run)
	state.stale = true
	write, isRecheck := &state.write, action.Reason == ReasonRecheck
	if result.Stored != nil {
		*write = writeState{seen: result.Stored}
		return TookEffect
	}
	live := result.liveVersionOf(action.Run)
	if live != nil && hasMovedOn(action.Run, live) {
		*write = writeState{seen: live}
		if !isRecheck && len(action.Change.Apply(live.Clone())) == 0 {
			return TookEffect
		}
		return Overtaken
	}

	write.fail(now)
	write.triedAt = now
	if !action.Starts() && !isRecheck {
		return WillRetry
	}
	webhookIsDown := !isRecheck && lacksAWebhook(result.Err)
	if !isRecheck && !webhookIsDown && !Refused(result.Err) {
		write.unsureUntil = now.Add(lateWrite)
		if live != nil {
			write.unanswered++
		}
	}
	write.wasRefused = write.wasRefused || Refused(result.Err)
	// Only a run that is certainly still held gives up its slots, for others to pass it.
	mayBeStored := live == nil || now.Before(write.unsureUntil)
	keepsTurn := webhookIsDown && write.failures <= patience
	write.keepsSlot = mayBeStored || keepsTurn
	if isRecheck {
		return Overtaken
	}
	return WillRetry
}

// liveVersionOf is nil if the run could not be read. A run that is gone comes back as one that is being deleted.
func (r WriteResult) liveVersionOf(target *run.Run) *run.Run {
	isReplaced := r.ReadErr == nil && r.Live.UID != target.UID
	switch {
	case apierrors.IsNotFound(r.ReadErr) || isReplaced:
		gone := target.Clone()
		gone.Deleting = true
		return gone
	case r.ReadErr != nil:
		return nil
	default:
		return r.Live
	}
}

// hasMovedOn reports whether the run no longer meets the conditions of a patch that was made for target.
func hasMovedOn(target, live *run.Run) bool {
	sameState := live.SpecStatus == target.SpecStatus && live.Held() == target.Held() && live.Cancelling() == target.Cancelling() &&
		live.Deleting == target.Deleting && !live.Finished()
	testedVersion := target.SpecStatus == run.StatusNone || target.Annotations == nil
	failsVersionTest := testedVersion && live.ResourceVersion != target.ResourceVersion
	return !sameState || failsVersionTest
}

// lacksAWebhook also knows an outage of usher's own, which fails open: Tekton then takes its changed defaults for an edit of the spec.
func lacksAWebhook(err error) bool {
	return strings.Contains(err.Error(), "failed calling webhook") || strings.Contains(err.Error(), "has started, only status")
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
