package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// placedTask is a task that asks for certain nodes, and has an assistant.
type placedTask struct {
	name  string
	nodes nodeLabels
}

// tasks takes the run as it is once it has started.
func (e *explainer) tasks(out *Run, s subject, tasks []definition.Task, settings taskSettings, reach reach) {
	r := s.Run
	if r.Kind == run.TaskRun {
		e.checkClaims(out, s, "this TaskRun", r.Workspaces)
		return
	}
	affinity.Admit(r).Apply(r) // Even where usher would not, since that tells which tasks hang without it.
	hasTaskControls, expander := e.index.Covers(r.Namespace, run.TaskRun), slices.Concat(r.Defaults, r.Params).Expander()
	workspaces, specs, placed := affinity.WorkspacesByName(r), settings.byTask(), map[string][]placedTask{}
	plan := affinity.ReadSharing(r.Annotations[v1alpha1.AnnotationAffinityPlan])
	for _, task := range tasks {
		e.size.addLine(task.Name)
		if e.size.isPastLimit() {
			return
		}
		if task.MakesPipelineRun() && e.index.Covers(r.Namespace, run.PipelineRun) {
			e.joinChildPipeline(out, task.Name, s, e.childOf(out, s, expander, task, taskRunSpec{}))
		}
		if !task.MakesTaskRun() {
			continue
		}
		bound := affinity.ClaimBacked(task, workspaces)
		e.checkClaims(out, s, "task "+task.Name, bound)
		explained, hangsWithoutUsher := e.assistant(r, plan, bound, affinityOf(r, task, specs[task.Name]), reach.affinity == config.Enforce)
		explained.Name, explained.BindsClaim = task.Name, len(bound) > 0
		if hangsWithoutUsher && reach.affinity != config.Enforce {
			e.warn(out, fmt.Sprintf("task %s will wait for ever for an assistant that Tekton does not make, and usher does not fix that here",
				task.Name))
		}
		if hasTaskControls {
			e.joinTask(out, &explained, e.childOf(out, s, expander, task, specs[task.Name]))
		}
		if own := (placedTask{task.Name, settings.nodesOf(specs[task.Name])}); explained.Assistant != "" && len(own.nodes) > 0 {
			e.checkNodes(out, own, placed[explained.Assistant], bound)
			placed[explained.Assistant] = append(placed[explained.Assistant], own)
		}
		if r.Name == "" || s.isUnknown(r.Name) {
			explained.Assistant = ""
		}
		out.Tasks = append(out.Tasks, explained)
		e.size.addLine(explained.Why)
	}
}

func (e *explainer) checkClaims(out *Run, s subject, what string, bound []run.Workspace) {
	if !affinity.HasTooManyClaims(bound, e.Tekton.Coschedule) {
		return
	}
	// At best, each claim whose name is unknown turns out to be one of the others that have a name.
	atBest := slices.DeleteFunc(slices.Clone(bound), func(w run.Workspace) bool { return s.isUnknown(w.Claim) })
	if len(atBest) < len(bound) && !slices.ContainsFunc(atBest, func(w run.Workspace) bool { return w.Claim != "" }) {
		atBest = append(atBest, run.Workspace{Claim: unknown})
	}
	if affinity.HasTooManyClaims(atBest, e.Tekton.Coschedule) {
		e.warn(out, affinity.TooManyClaims(what, bound))
	} else {
		e.note(out, "unless their names turn out to be the same, "+affinity.TooManyClaims(what, bound))
	}
}

// checkNodes warns of the first task with the same assistant that no node could run together with this one.
func (e *explainer) checkNodes(out *Run, task placedTask, earlier []placedTask, bound []run.Workspace) {
	shared := "the run's affinity assistant"
	if !e.Tekton.Coschedule.PerRun() {
		shared = "the claim of workspace " + bound[len(bound)-1].Name
	}
	for _, other := range earlier {
		if label := task.nodes.conflictWith(other.nodes); label != "" {
			e.warn(out, fmt.Sprintf("tasks %s and %s share %s, and select different nodes by %s. They take turns while usher moves "+
				"the assistant. If a volume cannot follow, as a node-local one cannot, one of them never starts", other.name, task.name, shared, label))
			return
		}
	}
}

// assistant builds the TaskRun as Tekton would, and puts it through admission.
func (e *explainer) assistant(
	r *run.Run, plan affinity.Sharing, bound []run.Workspace, annotation string, isFixed bool,
) (_ Task, hangsWithoutUsher bool) {
	switch {
	case e.Tekton.Coschedule.PerRun():
		return Task{Assistant: tekton.RunAssistantName(r.Name), Why: "the run's only assistant"}, false
	case e.Tekton.Coschedule == tekton.CoscheduleDisabled:
		return Task{Why: "no assistant: coschedule is disabled"}, false
	case len(bound) == 0:
		return Task{Why: "no assistant: it binds no claim"}, false
	}
	last := bound[len(bound)-1].Name
	served := cmp.Or(plan[last], last)
	child := &run.Run{Kind: run.TaskRun, Parent: r.AsOwner(), Annotations: map[string]string{
		v1alpha1.AnnotationAssistant:    tekton.AssistantName(last, r.Name),
		v1alpha1.AnnotationAffinity:     annotation,
		v1alpha1.AnnotationAffinityPlan: affinity.Sharing{last: served}.String(), // The whole plan would cost tasks times workspaces.
	}}
	if !isFixed {
		child.Annotations[v1alpha1.AnnotationAffinity] = "" // Only usher knows that annotation.
	}
	affinity.Admit(child).Apply(child)

	task := Task{Assistant: child.Annotations[v1alpha1.AnnotationAssistant], Why: "no assistant: the run opts out"}
	if r.Annotations[v1alpha1.AnnotationAffinity] != v1alpha1.AffinityNone {
		task.Why = "no assistant: the task opts out"
	}
	if task.Assistant != "" {
		if task.Why = "the assistant of workspace " + served; served != last {
			task.Why += fmt.Sprintf("; without usher it would wait for ever for that of %s, which shares the claim", last)
			hangsWithoutUsher = true
		}
	}
	return task, hangsWithoutUsher
}
