package assume

import (
	"maps"
	"time"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/units"
)

// Record is what a leader knows of a run and could not work out again. An annotation on the run has a copy for the next leader.
// Most runs need none. Its maps are by the controls' IDs. They are shared, so a change makes a copy.
type Record struct {
	// Queue is the scheduler's part.
	Queue scheduler.Record
	// Holds is set when the run starts, and no later edit of the run or of a rule changes it.
	Holds map[string]*Holding
	// Until is set when a task starts under slotPer PipelineRun. It lists, with commas, the paths of the tasks for which
	// its run keeps the slot. So a new leader knows that, and no edit brings back a slot that was freed.
	Until map[string]string
	// Ceilings has one once an edit of the run would have raised its priority.
	Ceilings map[string]*Ceiling
	// ArrivedIn has the hash of the run's first group, if an edit of the control has moved it to another while it was held.
	// Its start replaces the label that said so.
	ArrivedIn map[string]string
}

// Holding is what a started run holds.
type Holding struct {
	// Requests is nil if the control had no capacity.
	Requests   map[string]units.Amount `json:"requests,omitzero"`
	Share      string                  `json:"share,omitempty"`
	RuleFailed bool                    `json:"ruleFailed,omitzero"`
	// IsPartial is true if the Requests lack the pods of remote Tasks. They are worked out again once Tekton has fetched those.
	IsPartial bool `json:"partial,omitzero"`
}

// Ceiling is the highest priority that a run may have under one rule.
type Ceiling struct {
	Priority int64 `json:"priority"`
	// Rule is a hash of the rule's source.
	Rule string `json:"rule"`
}

// storedRecord is the annotation. Later releases must go on reading it.
type storedRecord struct {
	// UID keeps a record that was copied, or passed down to a task, from counting.
	UID types.UID `json:"uid"`
	// Controls is by their short names.
	Controls       map[string]storedControl `json:"controls,omitempty"`
	ExcusedSeconds float64                  `json:"excusedSeconds,omitzero"`
	ExcusedSince   time.Time                `json:"excusedSince,omitzero"`
	PassedForQuota time.Time                `json:"passedForQuota,omitzero"`
}

type storedControl struct {
	ArrivedIn string    `json:"arrivedIn,omitempty"`
	Holds     *Holding  `json:"holds,omitzero"`
	Until     string    `json:"until,omitempty"`
	Passed    time.Time `json:"passed,omitzero"`
	Ceiling   *Ceiling  `json:"ceiling,omitzero"`
}

// StoredOn returns the run's record. It is empty if the annotation is missing, damaged or another run's.
func StoredOn(r *run.Run) Record {
	var stored storedRecord
	annotation, found := r.Annotations[v1alpha1.AnnotationQueueRecord]
	if !found || json.Unmarshal([]byte(annotation), &stored) != nil || stored.UID != r.UID {
		return Record{}
	}
	excused := time.Duration(stored.ExcusedSeconds * float64(time.Second))
	record := Record{Holds: map[string]*Holding{}, Until: map[string]string{}, Ceilings: map[string]*Ceiling{}, Queue: scheduler.Record{
		Passed: map[string]time.Time{}, PassedForQuota: stored.PassedForQuota,
		Excused: scheduler.Stopwatch{Total: excused, Since: stored.ExcusedSince},
		// Only an alert depends on how much of that was a pause, so it is not stored.
		Paused: scheduler.Stopwatch{Total: excused},
	}}
	for shortName, under := range stored.Controls {
		id := concurrency.IDOf(r.Namespace, shortName)
		record.Holds[id], record.Until[id], record.Ceilings[id] = under.Holds, under.Until, under.Ceiling
		if under.ArrivedIn != "" {
			record.ArrivedIn = With(record.ArrivedIn, id, under.ArrivedIn)
		}
		if !under.Passed.IsZero() {
			record.Queue.Passed[id] = under.Passed
		}
	}
	return record
}

// Annotation is the part of the record that is worth a write, or empty. What a run holds is stored once it has started.
func (r Record) Annotation(uid types.UID, groups []concurrency.Membership, hasStarted bool) string {
	stored := storedRecord{UID: uid}
	for _, membership := range groups {
		c := membership.Control
		if c.IsAudit() {
			continue
		}
		under := storedControl{Holds: r.Holds[c.ID], Until: r.Until[c.ID]}
		if !hasStarted {
			under = storedControl{Passed: r.Queue.Passed[c.ID], Ceiling: r.Ceilings[c.ID]}
		}
		if under.ArrivedIn = r.ArrivedIn[c.ID]; under != (storedControl{}) {
			stored.Controls = With(stored.Controls, c.ShortName(), under)
		}
		if c.Timeout > 0 && !hasStarted {
			stored.ExcusedSeconds, stored.ExcusedSince = r.Queue.Excused.Total.Seconds(), r.Queue.Excused.Since
		}
	}
	if !hasStarted {
		stored.PassedForQuota = r.Queue.PassedForQuota.UTC()
	}
	if len(stored.Controls) == 0 && stored.ExcusedSeconds == 0 && stored.ExcusedSince.IsZero() && stored.PassedForQuota.IsZero() {
		return ""
	}
	encoded, _ := json.Marshal(stored, json.Deterministic(true), apijson.Options) // Only a year beyond 9999 fails.
	return string(encoded)
}

// With returns a copy of one of a record's maps, with one more entry.
func With[V any](entries map[string]V, key string, value V) map[string]V {
	copied := make(map[string]V, len(entries)+1)
	maps.Copy(copied, entries)
	copied[key] = value
	return copied
}
