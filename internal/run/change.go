package run

import (
	"maps"
	"slices"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/patch"
)

// Paths in a run that usher changes.
const (
	LabelsPath      = "/metadata/labels"
	AnnotationsPath = "/metadata/annotations"
	StatusPath      = "/spec/status"
)

var (
	heldPath          = patch.Member(LabelsPath, v1alpha1.LabelHeld)
	cancelRequestPath = patch.Member(AnnotationsPath, v1alpha1.AnnotationCancelRequestedBy)
)

// Change is what a decision wants done to a run. A later call overrides an
// earlier one for the same key. The zero value changes nothing.
type Change struct {
	labels, annotations edits
	status              Status
	setsStatus          bool
	// mark is the message of the condition that has to be stored first.
	mark string
	// restartAt is the status.startTime that has to be stored first.
	restartAt time.Time
}

type edit struct {
	key, value string
	drop       bool
}

type edits []edit

func (es edits) with(e edit) edits {
	if i := slices.IndexFunc(es, func(old edit) bool { return old.key == e.key }); i >= 0 {
		es[i] = e
		return es
	}
	if es == nil {
		es = make(edits, 0, 3) // An arriving run's labels fit.
	}
	return append(es, e)
}

// SetLabel adds or replaces a label.
func (c *Change) SetLabel(key, value string) { c.labels = c.labels.with(edit{key: key, value: value}) }

// DropLabel removes a label if it is there.
func (c *Change) DropLabel(key string) { c.labels = c.labels.with(edit{key: key, drop: true}) }

// SetAnnotation adds or replaces an annotation.
func (c *Change) SetAnnotation(key, value string) {
	c.annotations = c.annotations.with(edit{key: key, value: value})
}

// DropAnnotation removes an annotation if it is there.
func (c *Change) DropAnnotation(key string) {
	c.annotations = c.annotations.with(edit{key: key, drop: true})
}

// DropWaitingLine removes a held run's waiting line if it is there.
func (c *Change) DropWaitingLine() {
	for _, key := range waitingAnnotations {
		c.DropAnnotation(key)
	}
}

// SetStatus sets spec.status.
func (c *Change) SetStatus(status Status) { c.status, c.setsStatus = status, true }

// RestartTimeouts has a started run's timeouts count from now, by moving its status.startTime.
func (c *Change) RestartTimeouts(now time.Time) { c.restartAt = now.UTC().Truncate(time.Second) }

// RestartPatch is the patch of the run's status that RestartTimeouts has asked for, or nil.
func (c Change) RestartPatch(r *Run) []patch.Op {
	if c.restartAt.IsZero() {
		return nil
	}
	return append(preconditions(r), patch.Add("/status/startTime", c.restartAt.Format(time.RFC3339)))
}

// IsZero reports whether nothing has been asked for.
func (c Change) IsZero() bool { return !c.EditsManifest() && c.restartAt.IsZero() }

// EditsManifest reports whether anything has been asked for outside the run's status.
func (c Change) EditsManifest() bool { return len(c.labels)+len(c.annotations) > 0 || c.setsStatus }

// Apply changes r, and returns the operations that do the same to its manifest.
func (c Change) Apply(r *Run) []patch.Op {
	if !c.restartAt.IsZero() {
		r.Started = c.restartAt
	}
	if !c.EditsManifest() {
		return nil
	}
	ops := c.labels.apply(make([]patch.Op, 0, len(c.labels)+len(c.annotations)+1), LabelsPath, &r.Labels)
	ops = c.annotations.apply(ops, AnnotationsPath, &r.Annotations)
	if c.setsStatus && r.SpecStatus != c.status {
		if r.SpecStatus = c.status; r.SpecStatus == StatusNone {
			return append(ops, patch.Remove(StatusPath))
		}
		return append(ops, patch.Add(StatusPath, string(r.SpecStatus)))
	}
	return ops
}

func (es edits) apply(ops []patch.Op, path string, target *map[string]string) []patch.Op {
	for _, e := range es {
		current, present := (*target)[e.key]
		isSet := present && current == e.value
		switch {
		case e.drop && present:
			delete(*target, e.key)
			ops = append(ops, patch.Remove(patch.Member(path, e.key)))
		case !e.drop && !isSet:
			if *target == nil {
				*target = map[string]string{}
				ops = append(ops, patch.AddJSON(path, patch.EmptyObject))
			}
			(*target)[e.key] = e.value
			ops = append(ops, patch.Add(patch.Member(path, e.key), e.value))
		}
	}
	return ops
}

// Conditional returns a patch that makes the change only to this very run, and
// only while its spec.status and its hold are as seen. It leaves r alone.
func (c Change) Conditional(r *Run) []patch.Op {
	ops := preconditions(r)
	if c.mark != "" {
		ops = append(ops, patch.Test(FirstConditionPath+"/type", v1alpha1.ConditionAdmitted))
	}
	// Creating a map must not wipe one that someone has added since.
	if r.Labels == nil && len(c.labels) > 0 {
		ops = append(ops, patch.TestJSON(LabelsPath, patch.Null))
	}
	if r.Annotations == nil && len(c.annotations) > 0 {
		ops = append(ops, patch.TestJSON(AnnotationsPath, patch.Null))
	}
	view := r.Clone()
	// The waiting line may have come or gone since r was read. A patch can only remove what is there, so it adds the line first.
	mayHaveLine := r.SpecStatus.Pending() && r.Annotations != nil
	for _, key := range waitingAnnotations {
		if mayHaveLine && slices.Contains(c.annotations, edit{key: key, drop: true}) {
			ops, view.Annotations[key] = append(ops, patch.Add(patch.Member(AnnotationsPath, key), "")), ""
		}
	}
	return append(ops, c.Apply(view)...)
}

func preconditions(r *Run) []patch.Op {
	ops := []patch.Op{patch.Test("/metadata/uid", string(r.UID))}
	if r.SpecStatus == StatusNone {
		// An empty status may be stored as "" or not at all, and a patch cannot test for either.
		return append(ops, patch.Test("/metadata/resourceVersion", r.ResourceVersion))
	}
	ops = append(ops, patch.Test(StatusPath, string(r.SpecStatus)))
	if !r.Held() {
		return ops
	}
	ops = append(ops, patch.Test(heldPath, True))
	switch {
	case r.Kind != PipelineRun:
		return ops
	case r.Annotations == nil:
		return append(ops, patch.TestJSON(AnnotationsPath, patch.Null))
	default:
		return append(ops, patch.TestJSON(cancelRequestPath, patch.Null))
	}
}

// Clone returns a copy that a Change may be applied to.
func (r *Run) Clone() *Run {
	clone := *r
	clone.Labels, clone.Annotations = maps.Clone(r.Labels), maps.Clone(r.Annotations)
	return &clone
}
