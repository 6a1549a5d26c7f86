package peak

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/units"
)

const (
	// unknown is a reference, so that it counts as the references to results do.
	unknown = "$(unknown)"
	// Beyond these, a child pipeline is not looked into.
	maxDepth, maxTasks = 8, 2000
	// maxResources bounds the resources of one run's pods, since each has a peak to find.
	maxResources = 32
	// maxWork bounds one Read to some tenths of a second, in bytes that are decoded or kept. A container and a label count as some bytes.
	maxWork, workOfContainer, workOfLabel = 16 << 20, 1 << 10, 64
)

// Lookup returns the manifest of the Pipeline or Task that a run refers to, in JSON. That is the run itself, or one that Tekton
// will create for it. The state is Loading if a remote one may still come, and Failed if there is none.
type Lookup func(*run.Run) ([]byte, definition.State)

// storedRun has the parts of a run that its view leaves out.
type storedRun struct {
	Spec struct {
		specs
		overrides

		TaskRunSpecs []taskRunSpec `json:"taskRunSpecs"`
	} `json:"spec"`
	Status specs `json:"status"`
}

type specs struct {
	PipelineSpec jsontext.Value `json:"pipelineSpec"`
	TaskSpec     jsontext.Value `json:"taskSpec"`
}

type taskRunSpec struct {
	overrides

	Task     string              `json:"pipelineTaskName"`
	Metadata definition.Metadata `json:"metadata"`
}

// storedDefinition is a Pipeline or a Task.
type storedDefinition struct {
	Metadata struct {
		Name   string            `json:"name"`
		Labels map[string]string `json:"labels"`
	} `json:"metadata"`
	Spec jsontext.Value `json:"spec"`
}

// reader is the state of one Read.
type reader struct {
	Environment

	lookup    Lookup
	root      *Outline
	tasks     int
	resources sets.Set[string]
	work      int
}

// affords counts some work, and reports whether it may be done.
func (rd *reader) affords(work int) bool {
	if rd.work <= maxWork && rd.work+work > maxWork {
		rd.doubt("its pipeline is too large to be read whole")
	}
	rd.work += work
	return rd.work <= maxWork
}

// Read takes a run's manifest, started or not. What cannot be read or found ends up in the Doubts.
func Read(manifest []byte, env Environment, lookup Lookup) *Outline {
	rd := &reader{Environment: env, lookup: lookup, root: &Outline{}, resources: sets.New[string]()}
	var stored storedRun
	r, err := run.Read(manifest)
	if err = cmp.Or(err, json.Unmarshal(manifest, &stored, apijson.Options)); err != nil {
		rd.doubt("its manifest cannot be read")
		return rd.root
	}
	d := storedDefinition{}
	for _, spec := range []jsontext.Value{stored.Status.PipelineSpec, stored.Status.TaskSpec, stored.Spec.PipelineSpec, stored.Spec.TaskSpec} {
		if d.Spec == nil && spec.Kind() == '{' {
			d.Spec = spec
		}
	}
	if d.Spec == nil {
		r.Resolved = false
		d = rd.find("", r)
		// Whoever asks for the outline also waits for the run's own definition, and asks again when that has come.
		rd.root.Loading = 0
	}
	if r.Kind == run.TaskRun {
		rd.root.Tasks = []Task{{
			Name: cmp.Or(r.Labels[v1alpha1.LabelPipelineTask], "task"), Copies: 1, Pod: rd.pod("", d.Spec, stored.Spec.overrides),
		}}
		return rd.root
	}
	// Each task would get a copy of the rest.
	r.Labels, r.Annotations = map[string]string{v1alpha1.LabelPipeline: cmp.Or(d.Metadata.Name, r.Labels[v1alpha1.LabelPipeline])}, nil
	rd.addPipeline(rd.root, nil, r, d.Spec, stored.Spec.TaskRunSpecs)
	return rd.root
}

func (rd *reader) doubt(format string, args ...any) {
	rd.root.Doubts = append(rd.root.Doubts, fmt.Sprintf(format, args...))
}

// find returns no spec for a definition that is not at hand. task is empty for the run's own.
func (rd *reader) find(task string, r *run.Run) (d storedDefinition) {
	kind := strings.TrimSuffix(string(r.Kind), "Run")
	what := "its " + kind
	if task != "" {
		what = "the " + kind + " of " + task
	}
	if r.Ref == nil || definition.HasReference(r.Ref.Name) {
		rd.doubt("%s is not known before the start", what)
		return d
	}
	if !rd.affords(0) {
		return d
	}
	manifest, state := rd.lookup(r)
	switch {
	case !rd.affords(len(manifest)):
		return d
	case state == definition.Known && json.Unmarshal(manifest, &d, apijson.Options) == nil:
		return d
	case !definition.IsRemote(r):
		rd.doubt("%s was not found", what)
		return storedDefinition{}
	case state == definition.Loading:
		rd.root.Loading++
	}
	rd.root.Unfetched++
	rd.doubt("%s has not been fetched", what)
	return storedDefinition{}
}

func (rd *reader) addPipeline(o *Outline, above []string, r *run.Run, written jsontext.Value, overridden []taskRunSpec) {
	var spec definition.PipelineSpec
	if written != nil && rd.affords(len(written)) && json.Unmarshal(written, &spec, apijson.Options) != nil {
		rd.doubt("a Pipeline's spec cannot be read")
	}
	o.Assistants = AssistantsOf(r, rd.Tekton.Coschedule)
	parent := definition.Parent{Run: r, Expander: slices.Concat(spec.Params.Defaults(), r.Params).Expander(), Unknown: unknown}
	byTask := make(map[string]taskRunSpec, len(overridden))
	for _, own := range overridden {
		byTask[own.Task] = own
	}
	for _, task := range spec.AllTasks() {
		if rd.tasks++; rd.tasks > maxTasks {
			rd.doubt("it has more tasks than the limit of %d", maxTasks)
			return
		}
		o.Tasks = append(o.Tasks, rd.task(append(slices.Clip(above), task.Name), parent, task, byTask[task.Name]))
	}
}

func (rd *reader) task(path []string, parent definition.Parent, written definition.Task, own taskRunSpec) Task {
	name, child := strings.Join(path, "/"), parent.ChildFor(written, own.Metadata)
	task := Task{Name: written.Name, After: written.After(), IsFinally: written.IsFinally}
	var isCounted bool
	if task.Copies, isCounted = written.Shards(parent.Expander); !isCounted {
		rd.doubt("the matrix of %s depends on results", name)
	}
	var d storedDefinition
	switch {
	case written.MakesPipelineRun() && len(path) > maxDepth:
		rd.doubt("the child pipeline %s is past the limit of %d levels", name, maxDepth)
	case !written.MakesPipelineRun() && !written.MakesTaskRun():
		rd.doubt("%s is a custom task", name)
	case child.Ref != nil:
		d = rd.find(name, child)
	case written.MakesPipelineRun():
		d.Spec = written.PipelineSpec
	default:
		d.Spec = written.Spec
	}
	params, size := written.KnownParams(parent.Expander), workOfLabel*len(d.Metadata.Labels)
	for _, p := range params {
		size += len(p.Value.Text)
	}
	if rd.affords(size) {
		task.Labels, task.Params = knownLabels(written, child, d, own), params
	}
	if !written.MakesPipelineRun() || d.Spec == nil {
		task.Pod = rd.pod(name, d.Spec, own.overrides)
		return task
	}
	task.Child, child.Params, child.Workspaces, child.Labels = &Outline{}, task.Params, boundBy(written, parent.Workspaces), nil
	rd.addPipeline(task.Child, path, child, d.Spec, nil)
	return task
}

// pod counts one pod and nothing else where the spec is not known.
func (rd *reader) pod(task string, written jsontext.Value, o overrides) Resources {
	var spec taskSpec
	pod := Resources{Requests: Amounts{Pods: units.One}.over(o.ComputeResources.Requests), Limits: o.ComputeResources.Limits}
	if json.Unmarshal(written, &spec, apijson.Options) == nil && rd.affords(workOfContainer*(len(spec.Steps)+len(spec.Sidecars))) {
		pod = rd.podOf(spec, o)
	}
	for name := range pod.Requests {
		rd.resources.Insert(name)
	}
	if len(rd.resources) > maxResources {
		rd.doubt("with %s, its pods ask for more than the limit of %d resources", cmp.Or(task, "its task"), maxResources)
		return Resources{Requests: Amounts{CPU: pod.Requests[CPU], Memory: pod.Requests[Memory], Pods: units.One}}
	}
	return pod
}

// knownLabels leaves out a remote Task's, so that no rule's answer depends on how far the fetches have come.
func knownLabels(written definition.Task, child *run.Run, d storedDefinition, own taskRunSpec) map[string]string {
	if definition.IsRemote(child) {
		d = storedDefinition{}
	}
	tektons := map[string]string{v1alpha1.LabelPipelineTask: written.Name, v1alpha1.LabelMemberOf: child.Labels[v1alpha1.LabelMemberOf]}
	if name := written.LocalName(); name != "" && !definition.HasReference(child.Ref.Name) {
		tektons[v1alpha1.LabelTask] = child.Ref.Name
	}
	return definition.Merged(d.Metadata.Labels, written.Inline().Metadata.Labels, tektons, own.Metadata.Labels)
}

// boundBy returns those of a run's workspaces that it passes to a child pipeline.
func boundBy(task definition.Task, workspaces []run.Workspace) (bound []run.Workspace) {
	for _, binding := range task.Workspaces {
		if i := slices.IndexFunc(workspaces, func(w run.Workspace) bool { return w.Name == cmp.Or(binding.Workspace, binding.Name) }); i >= 0 {
			bound = append(bound, run.Workspace{Name: binding.Name, Claim: cmp.Or(workspaces[i].Claim, workspaces[i].Name)})
		}
	}
	return bound
}

// AssistantsOf counts the affinity assistants that Tekton makes for a run.
func AssistantsOf(r *run.Run, mode tekton.Coschedule) int {
	switch {
	case r.Kind != run.PipelineRun || mode == tekton.CoscheduleDisabled:
		return 0
	case mode.PerRun():
		return 1
	}
	templates, claims := 0, sets.New[string]()
	for _, w := range r.Workspaces {
		if w.Template != nil {
			templates++
		} else {
			claims.Insert(w.Claim)
		}
	}
	return templates + len(claims)
}
