package intake

import (
	"maps"
	"slices"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/workload"
)

// AffectsSchedule reports whether an update to a run can change a decision. Most of Tekton's cannot.
func AffectsSchedule(old, current *run.Run) bool {
	sameState := old.SpecStatus == current.SpecStatus && old.Outcome == current.Outcome && old.Deleting == current.Deleting &&
		old.HasStarted() == current.HasStarted() && old.Cancelling() == current.Cancelling() &&
		old.HasTasks == current.HasTasks && old.IsResolving() == current.IsResolving() &&
		old.CouldNotCancel() == current.CouldNotCancel()
	sameGroups := old.UID == current.UID && old.Parent == current.Parent && old.Resolved == current.Resolved && sameRuleInput(old, current) &&
		len(old.Progress.CustomRuns) == len(current.Progress.CustomRuns)
	return !sameState || !sameGroups
}

// AffectsSharing is AffectsSchedule for what matters only where a run may use another's slot.
func AffectsSharing(old, current *run.Run) bool {
	return old.PodName != current.PodName || !old.Progress.Equal(current.Progress)
}

// PodAffectsSchedule is AffectsSchedule for a pod. One that starts a step after its task has finished is abandoned.
func PodAffectsSchedule(old, current *workload.Pod) bool {
	return old.UID != current.UID || old.Owner != current.Owner || old.Pending != current.Pending || old.Node != current.Node ||
		!old.GraceEnds.Equal(current.GraceEnds) || !old.StepStarted.Equal(current.StepStarted)
}

func sameRuleInput(a, b *run.Run) bool {
	return maps.Equal(a.Labels, b.Labels) && sameAnnotations(a.Annotations, b.Annotations) &&
		slices.Equal(a.Params, b.Params) && slices.Equal(a.Defaults, b.Defaults)
}

// sameAnnotations overlooks the waiting line, so that writing it causes no pass and evaluates no rule.
func sameAnnotations(a, b map[string]string) bool {
	isIn := func(part, whole map[string]string) bool {
		for key, value := range part {
			if other, found := whole[key]; !run.IsWaitingAnnotation(key) && (!found || other != value) {
				return false
			}
		}
		return true
	}
	return isIn(a, b) && isIn(b, a)
}
