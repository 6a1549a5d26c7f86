// Package affinity gets a task and its affinity assistant onto one node.
//
// Admit and Diagnose decide which assistant a TaskRun belongs with. Decide moves an assistant that is on
// the wrong node, or says why it cannot. Predecessor keeps a task from taking over what an earlier run left.
//
// In its default mode Tekton makes one assistant for each claim, named for the
// last workspace bound to it, but annotates a TaskRun from its own workspace.
// When two workspaces share a claim, that can name an assistant which never exists.
package affinity

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Sharing maps each claim-backed workspace to the workspace whose assistant serves it.
// It holds no assistant's name, since a run may not have a name yet when it is admitted.
type Sharing map[string]string

// SharingOf works out which assistants Tekton will make for a PipelineRun.
func SharingOf(r *run.Run) Sharing {
	lastOnClaim := map[string]string{}
	for _, w := range r.Workspaces {
		if w.Template == nil {
			lastOnClaim[w.Claim] = w.Name
		}
	}
	plan := make(Sharing, len(r.Workspaces))
	for _, w := range r.Workspaces {
		plan[w.Name] = w.Name
		if w.Template == nil {
			plan[w.Name] = lastOnClaim[w.Claim]
		}
	}
	return plan
}

// ReadSharing reads a stamped plan. A damaged one is empty.
func ReadSharing(stamp string) Sharing {
	var plan Sharing
	if json.Unmarshal([]byte(stamp), &plan) != nil {
		return nil
	}
	return plan
}

// String is the plan as it is stamped: a JSON object with sorted keys.
func (p Sharing) String() string {
	// Strings cannot fail under these options.
	encoded, _ := json.Marshal(map[string]string(p), json.Deterministic(true), apijson.Options)
	return string(encoded)
}

// Admit decides the affinity stamps of a run that is being created.
func Admit(r *run.Run) run.Change {
	var change run.Change
	switch {
	case r.ManagedElsewhere:
	case r.Kind == run.PipelineRun && len(r.Workspaces) > 0:
		change.SetAnnotation(v1alpha1.AnnotationAffinityPlan, SharingOf(r).String())
	case r.Kind == run.TaskRun && r.Parent.Kind == run.PipelineRun:
		assign(&change, r)
	default:
		change.DropAnnotation(v1alpha1.AnnotationAffinityPlan)
	}
	return change
}

func assign(change *run.Change, task *run.Run) {
	current := task.Annotations[v1alpha1.AnnotationAssistant]
	// A per-run assistant is the admin's way to isolate runs, and no user may opt out of that.
	if current == "" || current == tekton.RunAssistantName(task.Parent.Name) {
		return
	}
	if task.Annotations[v1alpha1.AnnotationAffinity] == v1alpha1.AffinityNone {
		change.DropAnnotation(v1alpha1.AnnotationAssistant)
		return
	}
	for workspace, served := range ReadSharing(task.Annotations[v1alpha1.AnnotationAffinityPlan]) {
		if current == tekton.AssistantName(workspace, task.Parent.Name) {
			change.SetAnnotation(v1alpha1.AnnotationAssistant, tekton.AssistantName(served, task.Parent.Name))
			return
		}
	}
}

// Check warns of a misspelt opt-out, which would otherwise be ignored in silence.
func Check(r *run.Run) []string {
	if value, set := r.Annotations[v1alpha1.AnnotationAffinity]; set && value != v1alpha1.AffinityNone && !r.IsChild() && !r.ManagedElsewhere {
		return []string{
			fmt.Sprintf("annotation %s is %.40q and has no effect: its only value is %q", v1alpha1.AnnotationAffinity, value, v1alpha1.AffinityNone),
		}
	}
	return nil
}
