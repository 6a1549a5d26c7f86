package assume

import (
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/tekton-usher/usher/internal/run"
)

const (
	// lateWrite is how long a write that got no answer may still be stored.
	lateWrite = 15 * time.Second
	// patience is how many times in a row a failing webhook costs a run nothing, not even its turn.
	patience = 10
)

// Write is one conditional change of a run.
type Write struct {
	Run    *run.Run
	Change run.Change
	Kind   Kind
}

// Kind is what a write does to its run's slots.
type Kind uint8

const (
	// Release gives the run its slots.
	Release Kind = iota + 1
	// Cancel ends the run.
	Cancel
	// MoveToGate starts a Pending run behind its closed gate. It goes on waiting there.
	MoveToGate
	// Recheck writes nothing. The run is only read, to learn whether a release that got no answer was stored.
	Recheck
)

// Result is what came back from a write.
type Result struct {
	// Stored is the run that the write returned, or nil after a Failure.
	Stored  *run.Run
	Failure Failure
	// Live is the run as it was read after a failure, or nil if it could not be read. A run that is gone is one that is being deleted.
	// A failed test, a refusal and a lost reply look much alike, and the run itself tells them apart.
	Live *run.Run
}

// Failure is how a write has failed.
type Failure uint8

const (
	// NoAnswer means that the write may still be stored.
	NoAnswer Failure = iota + 1
	// Refused means that the API server has turned it down, for a reason that lies in the write.
	Refused
	// WebhookOutage means that it has been turned down for want of some webhook.
	WebhookOutage
)

// Outcome is what became of a write.
type Outcome uint8

const (
	// TookEffect means that the write is stored, even if its reply was lost.
	TookEffect Outcome = iota
	// Overtaken means that there is nothing to report: the run has changed or gone, or was only read.
	Overtaken
	// WillRetry means that the write failed, and that the run is as it was or nobody knows.
	WillRetry
)

// writes is what the Cache knows of one run.
type writes struct {
	write, note Attempt
	// kind is that of the write in flight.
	kind Kind
	// seen is a newer version of the run than the informer may have.
	seen *run.Run
	// keepsSlot is true after a failed release that may have been stored, or whose run keeps its turn.
	keepsSlot   bool
	unsureUntil time.Time
	// unanswered counts the releases in a row that hung, although the API server answered a read.
	unanswered int
	failedAt   time.Time
	wasRefused bool
	// failure is that of the latest write to fail.
	failure Failure
}

func (w *writes) status() Status {
	return Status{
		IsBusy:         w.write.InFlight || w.seen != nil || w.write.Failures > 0,
		MayHaveStarted: w.write.InFlight && w.kind == Release || w.keepsSlot,
		IsCancelling:   w.write.InFlight && w.kind == Cancel,
		GivesWay:       w.keepsSlot && w.unanswered > patience,
		WasRefused:     w.wasRefused, Write: w.write, Note: w.note,

		MayYetBeCancelled: w.kind == Cancel && w.failure != Refused && w.write.Failures <= patience,
	}
}

// overlay returns the newer of the informer's version and the one that a write has returned.
func (w *writes) overlay(cached *run.Run) *run.Run {
	latest := cached
	isKnownDeleted := w.seen != nil && w.seen.Deleting && !cached.Deleting
	cacheIsBehind := w.seen != nil && isNewer(w.seen, cached)
	if isKnownDeleted || cacheIsBehind {
		latest = w.seen
	} else {
		w.seen = nil
	}
	if hasStarted := !latest.Held() && !latest.IsBeforeGate(); w.keepsSlot && hasStarted {
		*w = writes{write: Attempt{InFlight: w.write.InFlight}, note: w.note, kind: w.kind, seen: w.seen, wasRefused: w.wasRefused}
	}
	return latest
}

func isNewer(a, b *run.Run) bool {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order > 0
}

func (w *writes) end(write Write, result Result, now time.Time) Outcome {
	if result.Stored != nil {
		*w = writes{note: w.note, seen: result.Stored}
		return TookEffect
	}
	if live := result.Live; live != nil && hasMovedOn(write.Run, live) {
		*w = writes{note: w.note, seen: live}
		if isStored := len(write.Change.Apply(live.Clone())) == 0; isStored && write.Kind != Recheck {
			return TookEffect
		}
		return Overtaken
	}
	w.write.Fail(now)
	w.failedAt, w.failure = now, result.Failure
	switch write.Kind {
	case Release:
		w.failRelease(result, now)
	case Recheck:
		w.keepsSlot = w.mayBeStored(result, now)
		return Overtaken
	}
	return WillRetry
}

// failRelease lets others pass the run only if it is certainly still held.
func (w *writes) failRelease(result Result, now time.Time) {
	if result.Failure == NoAnswer {
		w.unsureUntil = now.Add(lateWrite)
		if result.Live != nil {
			w.unanswered++
		}
	}
	w.wasRefused = w.wasRefused || result.Failure == Refused
	keepsTurn := result.Failure == WebhookOutage && w.write.Failures <= patience
	w.keepsSlot = keepsTurn || w.mayBeStored(result, now)
}

func (w *writes) mayBeStored(result Result, now time.Time) bool {
	return result.Live == nil || now.Before(w.unsureUntil)
}

// hasMovedOn reports whether the run no longer meets the conditions of a patch that was made for target.
func hasMovedOn(target, live *run.Run) bool {
	sameState := live.SpecStatus == target.SpecStatus && live.Held() == target.Held() && live.Cancelling() == target.Cancelling() &&
		live.Deleting == target.Deleting && !live.Finished()
	testedVersion := target.SpecStatus == run.StatusNone || target.Annotations == nil
	failsVersionTest := testedVersion && live.ResourceVersion != target.ResourceVersion
	return !sameState || failsVersionTest
}
