// Package runtest builds runs for table tests.
package runtest

import (
	"maps"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

// Namespace is where runs are unless In says otherwise.
const Namespace = "ci"

// At is a number of seconds after an arbitrary start.
func At(seconds float64) time.Time {
	return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(seconds * float64(time.Second)))
}

// Builder is a run under construction.
type Builder struct{ *run.Run }

// PipelineRun has an inline spec, and its name for a UID.
func PipelineRun(name string) Builder {
	return Builder{&run.Run{
		Kind: run.PipelineRun, Namespace: Namespace, Name: name, UID: types.UID(name), ResourceVersion: "1",
		Labels: map[string]string{}, Annotations: map[string]string{}, Created: At(0),
	}}
}

// TaskRun is like PipelineRun.
func TaskRun(name string) Builder {
	return PipelineRun(name).With(func(r *run.Run) { r.Kind = run.TaskRun })
}

// With makes any change.
func (b Builder) With(change func(*run.Run)) Builder {
	change(b.Run)
	return b
}

// In sets the namespace.
func (b Builder) In(namespace string) Builder {
	return b.With(func(r *run.Run) { r.Namespace = namespace })
}

// Pairs parses key=value.
func Pairs(assignments ...string) map[string]string {
	pairs := map[string]string{}
	for _, assignment := range assignments {
		key, value, _ := strings.Cut(assignment, "=")
		pairs[key] = value
	}
	return pairs
}

// Label adds key=value.
func (b Builder) Label(assignments ...string) Builder {
	maps.Copy(b.Labels, Pairs(assignments...))
	return b
}

// Annotate adds key=value.
func (b Builder) Annotate(assignments ...string) Builder {
	maps.Copy(b.Annotations, Pairs(assignments...))
	return b
}

// Param adds a string parameter.
func (b Builder) Param(name, value string) Builder {
	b.Params = append(b.Params, run.Param{Name: name, Value: run.Value{Text: value}})
	return b
}

// Spec sets spec.status.
func (b Builder) Spec(status run.Status) Builder {
	return b.With(func(r *run.Run) { r.SpecStatus = status })
}

// ArrivedAt stamps the arrival.
func (b Builder) ArrivedAt(seconds float64) Builder {
	b.Created = At(seconds).Truncate(time.Second)
	return b.Annotate(v1alpha1.AnnotationArrived + "=" + run.ArrivalStamp(At(seconds)))
}

// HeldAt makes it a run that usher has held since then.
func (b Builder) HeldAt(seconds float64) Builder {
	return b.ArrivedAt(seconds).Label(v1alpha1.LabelHeld + "=true").Spec(run.PendingStatus(b.Kind))
}

// StartedAt makes it a run that arrived, was released and started then.
func (b Builder) StartedAt(seconds float64) Builder {
	b.Started = At(seconds)
	return b.ArrivedAt(seconds).Label(v1alpha1.LabelReleased + "=true")
}

// EndedAt gives it an outcome.
func (b Builder) EndedAt(seconds float64, outcome run.Outcome) Builder {
	b.Completed, b.Outcome = At(seconds), outcome
	return b
}

// ChildOf sets the parent.
func (b Builder) ChildOf(parent Builder) Builder {
	return b.With(func(r *run.Run) { r.Parent = parent.AsOwner() })
}

// Claim binds a workspace to an existing claim.
func (b Builder) Claim(workspace, claim string) Builder {
	b.Workspaces = append(b.Workspaces, run.Workspace{Name: workspace, Claim: claim})
	return b
}

// Template binds a workspace to a template.
func (b Builder) Template(workspace string) Builder {
	b.Workspaces = append(b.Workspaces, run.Workspace{Name: workspace, Template: &run.Template{}})
	return b
}

// Runs unwraps builders.
func Runs(builders ...Builder) []*run.Run {
	runs := make([]*run.Run, len(builders))
	for i, b := range builders {
		runs[i] = b.Run
	}
	return runs
}

// Asking is a PipelineRun with requests, which it takes as name=quantity.
func Asking(name string, requests ...string) Builder {
	b := PipelineRun(name)
	for _, request := range requests {
		b.Annotate(v1alpha1.AnnotationRequestPrefix + request)
	}
	return b
}

// Numbered are PipelineRuns that are named after their namespace, from 0.
func Numbered(namespace string, n int) (runs []Builder) {
	for i := range n {
		runs = append(runs, PipelineRun(namespace+strconv.Itoa(i)).In(namespace))
	}
	return runs
}
