package peak

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tekton-usher/usher/internal/units"
)

// container is a step, a sidecar, a stepTemplate, or a run's override of one.
type container struct {
	Name             string    `json:"name"`
	ComputeResources Resources `json:"computeResources"`
	// Resources is the same in v1beta1.
	Resources  Resources `json:"resources"`
	Script     string    `json:"script"`
	WorkingDir string    `json:"workingDir"`
}

func (c container) own() Resources { return c.ComputeResources.over(c.Resources) }

// taskSpec is the part of one that decides the size of its pod.
type taskSpec struct {
	Steps        []container      `json:"steps"`
	Sidecars     []container      `json:"sidecars"`
	StepTemplate container        `json:"stepTemplate"`
	Results      []jsontext.Value `json:"results"`
}

// overrides are in a TaskRun's spec, and in each of a PipelineRun's taskRunSpecs.
type overrides struct {
	ComputeResources Resources   `json:"computeResources"`
	StepSpecs        []container `json:"stepSpecs"`
	SidecarSpecs     []container `json:"sidecarSpecs"`
	// These two are the same in v1beta1.
	StepOverrides    []container `json:"stepOverrides"`
	SidecarOverrides []container `json:"sidecarOverrides"`
}

func overrideOf(name string, lists ...[]container) (found Resources) {
	for _, list := range lists {
		if i := slices.IndexFunc(list, func(c container) bool { return c.Name == name }); i >= 0 {
			return list[i].own()
		}
	}
	return found
}

// podOf follows Tekton's pod builder, and then the API server. It returns what the scheduler and the quotas count.
func (env Environment) podOf(spec taskSpec, o overrides) (pod Resources) {
	orDefault := func(name string, own Resources) Resources {
		if own.isEmpty() {
			return env.Defaults.of(name)
		}
		return own
	}
	for i, step := range spec.Steps {
		own := overrideOf(step.Name, o.StepSpecs, o.StepOverrides).over(step.own()).over(spec.StepTemplate.own())
		own = orDefault("step-"+cmp.Or(step.Name, "unnamed-"+strconv.Itoa(i)), withTaskLevel(own, o.ComputeResources, len(spec.Steps)))
		pod = pod.with(env.LimitRange.admit(env.LimitRange.withStepRequests(own, len(spec.Steps))))
	}
	if env.Tekton.ResultsBySidecar && len(spec.Results) > 0 {
		spec.Sidecars = append(slices.Clip(spec.Sidecars), container{Name: "tekton-log-results"})
	}
	for _, sidecar := range spec.Sidecars {
		own := overrideOf(sidecar.Name, o.SidecarSpecs, o.SidecarOverrides).over(sidecar.own())
		pod = pod.with(env.LimitRange.admit(orDefault("sidecar-"+sidecar.Name, own)))
	}
	for _, name := range spec.initContainers() {
		pod = pod.atLeast(env.LimitRange.admit(env.Defaults.of(name)))
	}
	pod.Requests = pod.Requests.plus(Amounts{Pods: units.One})
	return pod
}

// withTaskLevel divides the task's requests between its steps, and gives each of them the whole of its limits.
func withTaskLevel(own, task Resources, steps int) Resources {
	switch {
	case task.isEmpty():
		return own
	case own.Requests == nil && task.Requests == nil:
		return Resources{task.Limits.sharedBy(steps), task.Limits}
	default:
		return Resources{task.Requests.sharedBy(steps), task.Limits}
	}
}

func (s taskSpec) initContainers() []string {
	names := []string{"prepare"}
	if slices.ContainsFunc(slices.Concat(s.Steps, s.Sidecars), func(c container) bool { return c.Script != "" }) {
		names = append(names, "place-scripts")
	}
	if s.StepTemplate.WorkingDir != "" || slices.ContainsFunc(s.Steps, func(c container) bool { return c.WorkingDir != "" }) {
		names = append(names, "working-dir-initializer")
	}
	return names
}
