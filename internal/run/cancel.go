package run

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/patch"
)

// Pipelines-as-Code posts a run's final status as soon as spec.status is Cancelled, and posts
// success unless the first condition is False. So a plain cancel takes two writes: the mark,
// which is a False condition that sorts first, and then spec.status. The mark cannot be the
// Succeeded condition, since Tekton refuses any change to the spec of a finished run.

const (
	conditionSucceeded = "Succeeded"
	conditionsPath     = "/status/conditions"
	// FirstConditionPath is where the mark is.
	FirstConditionPath = conditionsPath + "/0"
)

// CancelRequested reports whether a user has asked to cancel the run while it waited. A release
// that an older version of usher made in spite of that does not undo it.
func (r *Run) CancelRequested() bool {
	_, asked := r.Annotations[v1alpha1.AnnotationCancelRequestedBy]
	hasWaited := r.SpecStatus.Pending() || r.Released() || r.GateIsClosed()
	return asked && r.Kind == PipelineRun && hasWaited
}

// Cancelling reports whether the run's cancel is decided, and its spec.status does not say so yet.
func (r *Run) Cancelling() bool {
	decided := r.CancelMark != nil || r.CancelRequested()
	return decided && !r.SpecStatus.Cancels() && !r.Finished()
}

// MarkFirst has the run marked as cancelled before the rest of the change is written.
func (c *Change) MarkFirst(why string) { c.mark = display.Truncate(why, maxMessage) }

// Mark is the condition to write before the change, or nil if the change needs none or the run has it.
func (c Change) Mark(r *Run, now time.Time) *Condition {
	if c.mark == "" || r.CancelMark != nil {
		return nil
	}
	return &Condition{
		Type: v1alpha1.ConditionAdmitted, Status: string(metav1.ConditionFalse), Reason: string(Cancelled),
		Message: c.mark, LastTransitionTime: now.UTC().Truncate(time.Second),
	}
}

// MarkPatch is the patch of the run's status that adds the mark, on the same terms as Change.Conditional.
// It leaves a Succeeded condition, since Pipelines-as-Code's watcher crashes on a run that has only others.
func MarkPatch(r *Run, mark *Condition) []patch.Op {
	// This replaces Tekton's "is pending", so that nothing says that the run still waits.
	undecided := *mark
	undecided.Type, undecided.Status = conditionSucceeded, string(metav1.ConditionUnknown)
	both := "[" + mark.JSON().String() + "," + undecided.JSON().String() + "]"
	switch ops := preconditions(r); {
	case r.HasStarted():
		return append(ops, patch.AddJSON(FirstConditionPath, mark.JSON()))
	case r.Reason != "":
		return append(ops, patch.AddJSON(conditionsPath, jsontext.Value(both)))
	default:
		return append(ops, patch.AddJSON("/status", jsontext.Value(`{"conditions":`+both+"}")))
	}
}

// JSON is the condition as it is stored.
func (c Condition) JSON() jsontext.Value {
	encoded, _ := json.Marshal(c, apijson.Options) // Only a year beyond 9999 fails, which no stored time has.
	return encoded
}

func (cs Conditions) cancelMark() *Condition {
	if len(cs) == 0 || cs[0].Type != v1alpha1.ConditionAdmitted || cs[0].Outcome() != Failed || cs[0].Reason != string(Cancelled) {
		return nil
	}
	return new(cs[0])
}
