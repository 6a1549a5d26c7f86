package concurrency

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
)

// StartsUserPending reports whether an update starts a run that its creator had kept from
// starting, so that it arrives anew. It is also true once Admit has held the run.
// The chart's match conditions say the same in CEL.
func StartsUserPending(old, updated *run.Run) bool {
	if old.HasStarted() || old.Labels[v1alpha1.LabelHeld] == run.True {
		return false
	}
	wasCancelledUnreleased := old.SpecStatus.Cancels() && !old.Released()
	kept := old.SpecStatus.Pending() || wasCancelledUnreleased
	starts := updated.SpecStatus == run.StatusNone || updated.Held()
	return kept && starts
}

// ValidateUpdate says why an update by someone without the bypass verb is refused, or is empty.
func ValidateUpdate(old, updated *run.Run) string {
	if old.ManagedElsewhere || StartsUserPending(old, updated) {
		return ""
	}
	kind, verb := strings.ToLower(string(old.Kind)), "the verb "+v1alpha1.VerbBypass+" on concurrencycontrols.tekton.dev"
	if old.Unreleased() && updated.SpecStatus == run.StatusNone {
		return fmt.Sprintf("usher holds this run until it has a slot. See what it waits for with \"usher queue %[1]s -n %[2]s\", "+
			"cancel it by setting spec.status to %[3]s, or ask someone with %[4]s to run \"usher release %[5]s/%[1]s -n %[2]s\"",
			old.Name, old.Namespace, run.CancelStatus(old.Kind), verb, kind)
	}
	labels, annotations := changedStamps(old, updated)
	if keys := slices.Concat(labels, annotations); len(keys) > 0 {
		return fmt.Sprintf("only usher changes %s. Leave usher's stamps as they are and repeat the update, "+
			"or create a new run; changing them takes %s",
			strings.Join(keys, ", "), verb)
	}
	return ""
}

// KeepStamps undoes what an update does to usher's stamps and hold in passing:
// a manifest that is applied again with another run's stamps in it, a replace
// with those or with none, or a write by Tekton from a stale copy. A
// deliberate change is left for ValidateUpdate to judge.
func KeepStamps(old *run.Run, updated *run.Revision, byTekton bool) run.Change {
	var change run.Change
	labels, annotations := changedStamps(old, updated.Run)
	applied := updated.Applied()
	copied := len(labels) > 0 && slices.Contains(annotations, v1alpha1.AnnotationArrived)
	stripped := len(labels)+len(annotations) > 0 && !hasStamps(updated.Run)
	replaced := copied || stripped
	reapplied := !slices.ContainsFunc(labels, func(key string) bool { return !applied.Labels[key] }) &&
		!slices.ContainsFunc(annotations, func(key string) bool { return !applied.Annotations[key] })
	isDeliberate := !byTekton && !replaced && !reapplied
	if old.ManagedElsewhere || isDeliberate {
		return change
	}
	for _, key := range labels {
		restore(old.Labels, key, change.SetLabel, change.DropLabel)
	}
	for _, key := range annotations {
		restore(old.Annotations, key, change.SetAnnotation, change.DropAnnotation)
	}
	if old.CancelRequested() && replaced {
		restore(old.Annotations, v1alpha1.AnnotationCancelRequestedBy, change.SetAnnotation, change.DropAnnotation)
	}
	bringsStatus := replaced || applied.Status
	dropsHold := old.Unreleased() && updated.SpecStatus == run.StatusNone && bringsStatus
	bringsHold := !old.SpecStatus.Pending() && updated.SpecStatus.Pending() && applied.Labels[v1alpha1.LabelHeld] && applied.Status
	if dropsHold || bringsHold {
		change.SetStatus(old.SpecStatus)
	}
	return change
}

func restore(old map[string]string, key string, set func(key, value string), drop func(key string)) {
	if value, ok := old[key]; ok {
		set(key, value)
	} else {
		drop(key)
	}
}

func hasStamps(r *run.Run) bool {
	labels, annotations := changedStamps(&run.Run{}, r)
	return len(labels)+len(annotations) > 0
}

func changedStamps(old, updated *run.Run) (labels, annotations []string) {
	return changedKeys(old.Labels, updated.Labels, run.IsStampLabel), changedKeys(old.Annotations, updated.Annotations, run.IsStampAnnotation)
}

func changedKeys(old, updated map[string]string, matters func(string) bool) []string {
	var keys []string
	for key, was := range old {
		is, ok := updated[key]
		if isKept := ok && is == was; matters(key) && !isKept {
			keys = append(keys, key)
		}
	}
	for key := range updated {
		if _, ok := old[key]; matters(key) && !ok {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// DropPlaceholderName undoes Tekton's first write to a held run of a remote Pipeline, which puts the run's own name in tekton.dev/pipeline.
// The controller sets the Pipeline's name once that is fetched, and from v1.19 it could not replace another.
func DropPlaceholderName(old, updated *run.Run) run.Change {
	var change run.Change
	_, wasLabelled := old.Labels[v1alpha1.LabelPipeline]
	isPlaceholder := !wasLabelled && updated.Labels[v1alpha1.LabelPipeline] == updated.Name
	if isPlaceholder && updated.Kind == run.PipelineRun && updated.Held() && updated.SpecStatus.Pending() && definition.IsRemote(updated) {
		change.DropLabel(v1alpha1.LabelPipeline)
	}
	return change
}
