package explain

import (
	"fmt"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// placedTask is a task that asks for certain nodes, and has an assistant.
type placedTask struct {
	name  string
	nodes nodeLabels
}

func (e *explainer) tasks(out *Run, r *run.Run, tasks []affinity.PipelineTask, settings taskSettings) {
	if r.Kind == run.TaskRun {
		e.checkClaims(out, "this TaskRun", r.Workspaces)
		return
	}
	workspaces, specs, placed := affinity.WorkspacesByName(r), settings.byTask(), map[string][]placedTask{}
	for _, task := range tasks {
		e.size.addLine(task.Name)
		e.size.addWork(len(task.TaskSpec) + lineBytes*len(task.Workspaces) + (lineBytes+len(r.Name))*len(r.Workspaces) +
			len(r.Annotations[v1alpha1.AnnotationAffinityPlan]))
		if e.size.isPastLimit() {
			return
		}
		if !task.MakesTaskRun() {
			continue
		}
		bound := task.ClaimBacked(workspaces)
		e.checkClaims(out, "task "+task.Name, bound)
		explained := e.assistant(r, bound, affinityOf(r, task, specs[task.Name]))
		explained.Name = task.Name
		if own := (placedTask{task.Name, settings.nodesOf(specs[task.Name])}); explained.Assistant != "" && len(own.nodes) > 0 {
			e.checkNodes(out, own, placed[explained.Assistant], bound)
			placed[explained.Assistant] = append(placed[explained.Assistant], own)
		}
		if r.Name == "" {
			explained.Assistant = ""
		}
		out.Tasks = append(out.Tasks, explained)
		e.size.addLine(explained.Why)
	}
}

func (e *explainer) checkClaims(out *Run, subject string, bound []run.Workspace) {
	if affinity.HasTooManyClaims(bound, e.Tekton.Coschedule) {
		e.warn(out, affinity.TooManyClaims(subject, bound))
	}
}

// checkNodes warns of the first task with the same assistant that no node could run together with this one.
func (e *explainer) checkNodes(out *Run, task placedTask, earlier []placedTask, bound []run.Workspace) {
	shared := "the run's affinity assistant"
	if !e.Tekton.Coschedule.PerRun() {
		shared = "the claim of workspace " + bound[len(bound)-1].Name
	}
	for _, other := range earlier {
		if e.size.addWork(lineBytes * task.nodes.size()); e.size.isPastLimit() {
			return
		}
		if label := task.nodes.conflictWith(other.nodes); label != "" {
			e.warn(out, fmt.Sprintf("tasks %s and %s share %s, and select different nodes by %s. They take turns while usher moves "+
				"the assistant. If a volume cannot follow, as a node-local one cannot, one of them never starts", other.name, task.name, shared, label))
			return
		}
	}
}

func (e *explainer) warn(out *Run, warning string) {
	out.Warnings = append(out.Warnings, warning)
	e.size.addLine(warning)
}

// assistant builds the TaskRun as Tekton would, and puts it through admission.
func (e *explainer) assistant(r *run.Run, bound []run.Workspace, annotation string) Task {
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
		v1alpha1.AnnotationAffinity:     annotation,
		v1alpha1.AnnotationAffinityPlan: r.Annotations[v1alpha1.AnnotationAffinityPlan],
	}}
	affinity.Admit(child).Apply(child)

	task := Task{Assistant: child.Annotations[v1alpha1.AnnotationAssistant], Why: "no assistant: the run opts out"}
	if r.Annotations[v1alpha1.AnnotationAffinity] != v1alpha1.AffinityNone {
		task.Why = "no assistant: the task opts out"
	}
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
