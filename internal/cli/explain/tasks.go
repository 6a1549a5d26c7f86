package explain

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

func (e *explainer) tasks(out *Run, r *run.Run, tasks []pipelineTask) {
	if r.Kind == run.TaskRun {
		e.checkClaims(out, "this TaskRun", r.Workspaces)
		return
	}
	workspaces := make(map[string]run.Workspace, len(r.Workspaces))
	for _, w := range slices.Backward(r.Workspaces) {
		workspaces[w.Name] = w
	}
	for _, task := range tasks {
		e.size.addLine(task.Name)
		e.size.addWork(len(task.TaskSpec) + lineBytes*len(task.Workspaces) + (lineBytes+len(r.Name))*len(r.Workspaces) +
			len(r.Annotations[v1alpha1.AnnotationAffinityPlan]))
		if e.size.isPastLimit() {
			return
		}
		if !task.makesTaskRun() {
			continue
		}
		bound := task.claimBacked(workspaces)
		e.checkClaims(out, "task "+task.Name, bound)
		explained := e.assistant(r, bound)
		explained.Name = task.Name
		if r.Name == "" {
			explained.Assistant = ""
		}
		out.Tasks = append(out.Tasks, explained)
		e.size.addLine(explained.Why)
	}
}

// makesTaskRun is false for a child pipeline and for a custom task.
func (t pipelineTask) makesTaskRun() bool {
	if t.TaskRef != nil {
		return t.TaskRef.APIVersion == ""
	}
	var spec struct {
		APIVersion string `json:"apiVersion"`
	}
	return json.Unmarshal(t.TaskSpec, &spec, run.JSONOptions) == nil && spec.APIVersion == ""
}

var workspaceVariable = regexp.MustCompile(`\$\(workspaces\.([^.)]+)\.`)

// claimBacked lists the run's workspaces that the task binds, in the task's
// order, and then those that its inline spec uses without binding them.
func (t pipelineTask) claimBacked(workspaces map[string]run.Workspace) []run.Workspace {
	var names []string
	own := sets.New[string]()
	for _, binding := range t.Workspaces {
		names = append(names, cmp.Or(binding.Workspace, binding.Name))
		own.Insert(binding.Name)
	}
	for _, match := range workspaceVariable.FindAllSubmatch(t.TaskSpec, -1) {
		if name := string(match[1]); !own.Has(name) {
			names = append(names, name)
			own.Insert(name)
		}
	}
	var bound []run.Workspace
	for _, name := range names {
		if w, ok := workspaces[name]; ok {
			bound = append(bound, w)
		}
	}
	return bound
}

func (e *explainer) checkClaims(out *Run, subject string, bound []run.Workspace) {
	claims := sets.New[string]()
	for _, w := range bound {
		claims.Insert(cmp.Or(w.Claim, "the template of "+w.Name))
	}
	if len(claims) > 1 && e.Tekton.Coschedule == tekton.CoscheduleWorkspaces {
		out.Warnings = append(out.Warnings,
			fmt.Sprintf("%s will fail: it binds %d claims (%s), and coschedule %s allows one. Use one claim with subPaths, "+
				"or another coschedule mode",
				subject, len(claims), strings.Join(sets.List(claims), ", "), tekton.CoscheduleWorkspaces))
		e.size.addLine(out.Warnings[len(out.Warnings)-1])
	}
}

// assistant builds the TaskRun as Tekton would, and puts it through admission.
func (e *explainer) assistant(r *run.Run, bound []run.Workspace) Task {
	switch {
	case e.Tekton.Coschedule.PerRun():
		return Task{Assistant: tekton.RunAssistantName(r.Name), Why: "the run's only assistant"}
	case e.Tekton.Coschedule == tekton.CoscheduleDisabled:
		return Task{Why: "no assistant: coschedule is disabled"}
	case len(bound) == 0:
		return Task{Why: "no assistant: it binds no claim"}
	}
	last := bound[len(bound)-1].Name
	child := &run.Run{Kind: run.TaskRun, Parent: r.AsOwner(), Annotations: map[string]string{
		v1alpha1.AnnotationAssistant:    tekton.AssistantName(last, r.Name),
		v1alpha1.AnnotationAffinity:     r.Annotations[v1alpha1.AnnotationAffinity],
		v1alpha1.AnnotationAffinityPlan: r.Annotations[v1alpha1.AnnotationAffinityPlan],
	}}
	affinity.Admit(child).Apply(child)

	task := Task{Assistant: child.Annotations[v1alpha1.AnnotationAssistant], Why: "no assistant: the run opts out"}
	for _, w := range r.Workspaces {
		if tekton.AssistantName(w.Name, r.Name) != task.Assistant {
			continue
		}
		if task.Why = "the assistant of workspace " + w.Name; w.Name != last {
			task.Why += fmt.Sprintf("; without usher it would wait for ever for that of %s, which shares the claim", last)
		}
	}
	return task
}
