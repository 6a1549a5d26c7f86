package scheduler

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"time"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/units"
)

// Record is what the scheduler knows of a run and could not work out again. The Cache has the current one, and a
// stamp on the run has a copy for the next leader. Most runs need none. Later releases must go on reading it.
type Record struct {
	// UID keeps a record that was copied, or passed down to a task, from counting.
	UID types.UID `json:"uid"`
	// Controls is by their short names. It is shared, so a change makes a copy.
	Controls map[string]Standing `json:"controls,omitempty"`

	// ExcusedSeconds of the run's wait do not count towards a timeout, and nor does the time since ExcusedSince.
	ExcusedSeconds float64   `json:"excusedSeconds,omitzero"`
	ExcusedSince   time.Time `json:"excusedSince,omitzero"`

	// paused is the part of the excused time that pauses have taken, before the one that began at pausedSince.
	// Only an alert depends on it, so it is worth no write.
	paused         time.Duration
	pausedSince    time.Time
	passedForQuota time.Time
}

// Standing is a run's record under one control.
type Standing struct {
	// Holds is set when the run starts, and no later edit of the run or of a rule changes it.
	Holds *Holding `json:"holds,omitzero"`
	// Passed is when a run that was ranked below this one first took something that it needed.
	Passed time.Time `json:"passed,omitzero"`
	// Ceiling is set once an edit of the run would have raised its priority.
	Ceiling *Ceiling `json:"ceiling,omitzero"`
}

// Holding is what a started run holds.
type Holding struct {
	// Requests is nil if the control had no capacity.
	Requests   map[string]units.Amount `json:"requests,omitzero"`
	Share      string                  `json:"share,omitempty"`
	RuleFailed bool                    `json:"ruleFailed,omitzero"`
}

// Ceiling is the highest priority that a run may have under one rule.
type Ceiling struct {
	Priority int64 `json:"priority"`
	// Rule is a hash of the rule's source.
	Rule string `json:"rule"`
}

func hashOfRule(c *concurrency.Control) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(c.PriorityRule())))
}

// stampedRecord is empty if the stamp is missing, damaged or another run's.
func stampedRecord(r *run.Run) Record {
	var record Record
	stamp, found := r.Annotations[v1alpha1.AnnotationQueueRecord]
	if !found || json.Unmarshal([]byte(stamp), &record) != nil || record.UID != r.UID {
		return Record{}
	}
	record.paused = time.Duration(record.ExcusedSeconds * float64(time.Second))
	return record
}

func (r Record) isEmpty() bool {
	return len(r.Controls) == 0 && r.ExcusedSeconds == 0 && r.ExcusedSince.IsZero()
}

// isSet also counts the parts that are worth no stamp.
func (r Record) isSet() bool {
	return !r.isEmpty() || r.paused != 0 || !r.pausedSince.IsZero() || !r.passedForQuota.IsZero()
}

func (r Record) under(c *concurrency.Control) Standing {
	if len(r.Controls) == 0 {
		return Standing{}
	}
	return r.Controls[c.ShortName()]
}

func (r Record) with(c *concurrency.Control, standing Standing) Record {
	controls := map[string]Standing{}
	maps.Copy(controls, r.Controls)
	controls[c.ShortName()] = standing
	r.Controls = controls
	return r
}

// excused is how much of the run's wait until now does not count.
func (r Record) excused(now time.Time) time.Duration {
	excused := time.Duration(r.ExcusedSeconds * float64(time.Second))
	if !r.ExcusedSince.IsZero() {
		excused += now.Sub(r.ExcusedSince)
	}
	return excused
}

// excusedFrom starts the excused time, or ends it if since is zero. It reports whether that changes the record.
func (r *Record) excusedFrom(since time.Time, isPause bool, now time.Time) (changed bool) {
	if since.IsZero() != r.ExcusedSince.IsZero() {
		r.ExcusedSeconds, r.ExcusedSince, changed = r.excused(now).Seconds(), since.UTC(), true
	}
	switch wasPause := !r.pausedSince.IsZero(); {
	case isPause && !wasPause:
		r.pausedSince, changed = since, true
	case wasPause && !isPause:
		r.paused, r.pausedSince, changed = r.paused+now.Sub(r.pausedSince), time.Time{}, true
	}
	return changed
}

// stamp is the part of the record that is worth a write, or empty. For a run that has started, that is only what it holds.
func (r Record) stamp(info *RunInfo, started bool) string {
	if r.isEmpty() {
		return ""
	}
	stored := Record{UID: info.Run.UID, Controls: map[string]Standing{}}
	for membership := range info.allMemberships() {
		c, standing := membership.Control, r.under(membership.Control)
		if started {
			standing = Standing{Holds: standing.Holds}
		} else {
			standing.Holds = nil
		}
		if c.Acts() && standing != (Standing{}) {
			stored.Controls[c.ShortName()] = standing
		}
		if c.Acts() && c.Timeout > 0 && !started {
			stored.ExcusedSeconds, stored.ExcusedSince = r.ExcusedSeconds, r.ExcusedSince
		}
	}
	if stored.isEmpty() {
		return ""
	}
	encoded, _ := json.Marshal(stored, json.Deterministic(true), apijson.Options) // Only a year beyond 9999 fails.
	return string(encoded)
}

// holding is nil under a control for which it is enough to know that the run has a slot.
func holding(d concurrency.Demand) *Holding {
	c := d.Control
	sharesByRunLabel := c.FairShare != nil && c.FairShare.Label != ""
	if len(c.Resources()) == 0 && !sharesByRunLabel {
		return nil
	}
	h := &Holding{RuleFailed: len(d.RuleFailures) > 0}
	if len(c.Resources()) > 0 {
		h.Requests = map[string]units.Amount{}
		maps.Copy(h.Requests, d.Requests)
	}
	if sharesByRunLabel {
		h.Share = d.Share
	}
	return h
}
