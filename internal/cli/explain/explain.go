// Package explain says what admission would do to manifests, by calling the
// decisions that the webhook calls.
package explain

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Options describe the cluster that the manifests are meant for.
type Options struct {
	// Namespace is for objects that name none.
	Namespace string
	Tekton    tekton.Settings
	// Chart is config.Assumed where ChartErr says why the cluster's settings could not be read.
	Chart    *config.Config
	ChartErr error
	Now      time.Time
	// Cluster, if set, supplies the controls, Pipelines, Tasks and namespaces that the files lack.
	Cluster *kube.Client

	// Labels and Annotations are added to every run. Params fill in the placeholders of Triggers and Pipelines-as-Code.
	Labels, Annotations, Params map[string]string
	Misses                      Detail
}

// Detail says how many of the controls that miss a run are listed. Beyond that they are only counted.
type Detail int

// The levels of detail. ListMany is as many as keep the report to some megabytes.
const (
	ListMany Detail = iota
	ListFew
	ListAll
)

func (d Detail) most(runs int) int {
	const few, manyInAll = 3, 100_000
	switch d {
	case ListFew:
		return few
	case ListMany:
		return manyInAll / max(runs, 1)
	default:
		return math.MaxInt32
	}
}

type explainer struct {
	Options
	*input

	index *concurrency.Index
	// inForce has each control of the input as the index has it, and matched those that select some run.
	inForce     map[*concurrency.Control]*concurrency.Control
	matched     sets.Set[*concurrency.Control]
	byNamespace map[string][]*concurrency.Control
	probed      map[string]reach

	lockOrder lockOrder
	// isAskedFor is about the UncountedPodResource of each control that has one, and selects a run.
	isAskedFor map[*concurrency.Control]bool
	// explained counts the runs that are in the report.
	explained int
	maxMisses int
	size      reportSize
}

// Explain reports on every run and control among the objects.
func Explain(ctx context.Context, objects []manifest.Object, options Options) (*Report, error) {
	in, err := readInput(objects, options)
	if err == nil && options.Cluster != nil {
		err = in.complete(ctx, options.Cluster, options.Chart.TektonNamespace)
	}
	if err != nil {
		return nil, err
	}
	e := &explainer{
		Options: options, input: in, inForce: map[*concurrency.Control]*concurrency.Control{}, matched: sets.New[*concurrency.Control](),
		byNamespace: map[string][]*concurrency.Control{}, probed: map[string]reach{}, isAskedFor: map[*concurrency.Control]bool{},
		maxMisses: options.Misses.most(len(in.runs)),
	}
	report := &Report{Warnings: in.warnings}
	fromFiles := e.admitControls(report)
	for _, r := range in.runs {
		explained, err := e.run(ctx, r)
		if err != nil {
			return nil, err
		}
		if e.size.isPastLimit() {
			return nil, r.Errorf("", "%v", errReportTooLarge)
		}
		report.Runs = append(report.Runs, explained)
		e.explained++
	}
	e.warnOfCircles(report)
	e.warnOfUnusedCapacities(report, fromFiles)
	e.addRemarks(report, fromFiles)
	return report, ctx.Err()
}

// admitControls indexes those that the cluster would take, and returns those that it has added to the report.
func (e *explainer) admitControls(report *Report) (fromFiles []controlInput) {
	for _, c := range e.controls {
		verdict := e.control(c)
		if c.source != "" {
			fromFiles = append(fromFiles, c)
			report.Controls = append(report.Controls, Control{
				Source: c.source, Kind: c.ResourceKind(), Namespace: c.Namespace, Name: c.Name, Findings: verdict,
			})
		}
		if c.source == "" {
			report.ControlsInCluster++
		}
		switch {
		case len(verdict.Refusals) > 0, c.replacedAt != "":
		case e.Chart.Concurrency == config.Audit:
			e.inForce[c.Control] = c.Audited()
		default:
			e.inForce[c.Control] = c.Control
		}
	}
	e.index = concurrency.NewIndex(slices.SortedFunc(maps.Values(e.inForce), concurrency.CompareControls)...)
	return fromFiles
}

func (e *explainer) controlsFor(namespace string) []*concurrency.Control {
	if _, isKnown := e.byNamespace[namespace]; !isKnown {
		e.byNamespace[namespace] = e.index.For(namespace)
	}
	return e.byNamespace[namespace]
}

func (e *explainer) control(c controlInput) Findings {
	var verdict Findings
	for _, err := range append(slices.Clone(c.mistakes), c.Problem) {
		if err != nil {
			verdict.Refusals = append(verdict.Refusals, err.Error())
		}
	}
	// Of a namespace that is not in the input, nothing says that it is not strict.
	labels := map[string]string{v1alpha1.LabelStrict: run.True}
	if ns := e.namespaces[c.Namespace]; ns != nil {
		labels = ns.Labels
	}
	if len(verdict.Refusals) == 0 {
		verdict.Warnings = concurrency.Warnings(c.Control, labels, e.Tekton.HoldsTaskRuns(), e.Chart.GatesMissedRuns())
		verdict.Warnings = append(verdict.Warnings, forgeWarnings(c.Control)...)
	}
	return verdict
}

// namespace has the name label that the API server gives every namespace.
func (e *explainer) namespace(name string) cluster.Namespace {
	ns := cluster.Namespace{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}}
	if known := e.namespaces[name]; known != nil {
		maps.Copy(ns.Labels, known.Labels)
		ns.Settings = known.Settings
	}
	return ns
}

func (e *explainer) warn(out *Run, warning string) {
	out.Warnings = append(out.Warnings, warning)
	e.size.addLine(warning)
}

func (e *explainer) note(out *Run, note string) {
	out.Notes = append(out.Notes, note)
	e.size.addLine(note)
}
