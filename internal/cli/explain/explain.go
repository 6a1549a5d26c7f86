// Package explain says what admission would do to manifests, by calling the
// decisions that the webhook calls.
package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/mutators"
)

// Options describe the cluster that the manifests are meant for.
type Options struct {
	// Namespace is for objects that name none.
	Namespace string
	Tekton    tekton.Settings
	Claims    volumes.Policy
	Scope     config.Scope
	Now       time.Time
	// Cluster, if set, supplies the controls, Pipelines, Tasks and namespaces that the files lack.
	Cluster *kube.Client
}

type explainer struct {
	Options
	*input

	index *concurrency.Index
	size  reportSize
}

// Explain reports on every run and control among the objects.
func Explain(ctx context.Context, objects []manifest.Object, options Options) (*Report, error) {
	in, err := readInput(objects, options.Namespace, options.Now)
	if err == nil && options.Cluster != nil {
		err = in.complete(ctx, options.Cluster)
	}
	if err != nil {
		return nil, err
	}
	e, report := &explainer{Options: options, input: in}, &Report{Warnings: in.warnings}
	var admitted []*concurrency.Control
	for _, c := range in.controls {
		verdict := e.control(c)
		if c.source != "" {
			report.Controls = append(report.Controls, Control{
				Source: c.source, Kind: c.ResourceKind(), Namespace: c.Namespace, Name: c.Name, Findings: verdict,
			})
		}
		if len(verdict.Refusals) == 0 {
			admitted = append(admitted, c.Control)
		}
	}
	e.index = concurrency.NewIndex(admitted...)
	for _, r := range in.runs {
		explained, err := e.run(ctx, r)
		if err != nil {
			return nil, err
		}
		if e.size.isPastLimit() {
			return nil, r.Errorf("", "%v", errReportTooLarge)
		}
		report.Runs = append(report.Runs, explained)
	}
	return report, nil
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
		verdict.Warnings = concurrency.Warnings(c.Control, labels, e.Tekton.HoldsTaskRuns())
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

func (e *explainer) run(ctx context.Context, in runInput) (Run, error) {
	r, ns := in.run.Clone(), e.namespace(in.run.Namespace)
	out := Run{Source: in.Position(), Kind: r.Kind, Namespace: r.Namespace, Name: r.Name, GenerateName: r.GenerateName, Mutated: in.JSON}
	e.size.addLine(out.Source, r.Namespace, r.Name, r.GenerateName)
	e.size.addWork(lineBytes * len(ns.Labels))
	if r.ManagedElsewhere || !e.Scope.Holds(r.Kind, ns.Labels, r.Labels) {
		out.Notes = append(out.Notes, "usher leaves this run alone: another controller manages it, or usher's webhook rules leave it out")
		return out, nil
	}
	facts, tasks := concurrency.Facts{NamespaceLabels: ns.Labels, Tekton: e.Tekton}, in.tasks
	if d := e.definitions[definitionKey{r.Kind, r.Namespace, concurrency.LocalDefinition(r)}]; d != nil {
		facts.Definition, tasks = d.Definition, d.tasks
		e.size.addWork(d.Size())
	} else if r.Ref != nil {
		out.Notes = append(out.Notes,
			"the run refers to a definition that is remote or not in the input, so its labels, defaults and tasks are not known")
	}
	if e.blind {
		out.Notes = append(out.Notes, "you may not list cluster controls, so they are left out")
	}

	lookup := func(context.Context, *run.Run) (*concurrency.Index, concurrency.Facts, error) {
		return e.index, facts, nil
	}
	request := &admission.Request[run.Run]{Operation: admissionv1.Create, Namespace: r.Namespace, Object: r}
	result, err := admission.Chain(ctx, request, mutators.CreateChain(true, lookup, stoppedClock{now: e.Now}))
	if err != nil {
		return out, in.Locate(err)
	}
	out.Warnings = result.Warnings
	if result.Denial != nil {
		out.Refusals = append(out.Refusals, result.Denial.Message)
		if r.Excess != nil {
			return out, nil //nolint:nilerr // The refusal says so, and the rest of the run has not been read.
		}
	}
	out.Held, out.Stamps = r.Held(), stampsOf(in.run, r)
	if r.Cancelling() {
		out.Notes = append(out.Notes, "its spec.status cancels it, so usher ends it without running its finally tasks")
	}
	e.groups(&out, r, facts, concurrency.Assign(r, facts, e.index))
	started := onceStarted(r, facts.Definition)
	e.tasks(&out, started, tasks, in.settings)
	e.claims(&out, r, started, volumes.Surroundings{Namespace: ns.Settings, Chart: e.Claims, Tekton: e.Tekton})

	out.Mutated, err = apply(in.JSON, result.Patch)
	return out, in.Locate(err)
}

// stoppedClock gives every run the same arrival.
type stoppedClock struct {
	clock.RealClock

	now time.Time
}

func (c stoppedClock) Now() time.Time { return c.now }

// onceStarted is the run with the annotations that Tekton will give it from its Pipeline or Task.
func onceStarted(r *run.Run, definition *run.Definition) *run.Run {
	started := r.Clone()
	if definition != nil && len(definition.Annotations) > 0 {
		started.Annotations = maps.Clone(definition.Annotations)
		maps.Copy(started.Annotations, r.Annotations)
	}
	return started
}

func (e *explainer) groups(out *Run, r *run.Run, facts concurrency.Facts, assignment concurrency.Assignment) {
	joined := sets.New(assignment.Undecided...)
	for _, c := range assignment.Undecided {
		out.Notes = append(out.Notes, fmt.Sprintf("%s depends on the Pipeline's name, so the run joins its group once that is fetched", c))
		e.size.addLine(c.Name)
	}
	for _, membership := range assignment.Memberships {
		c := membership.Control
		joined.Insert(c)
		group := Group{
			Control: c.String(), Selector: c.Selector(), Key: membership.Describe(), Hash: membership.Hash,
			Strategy: c.Strategy, Limit: c.Limit, Mode: c.Mode,
		}
		e.demand(out, &group, r, facts, c)
		out.Groups = append(out.Groups, group)
		for _, value := range membership.Values {
			if value.Missing {
				out.Warnings = append(out.Warnings,
					fmt.Sprintf("%s groups by %s, which this run lacks: it shares a group with every other run that lacks it", c, value.Key))
				e.size.addLine(c.Name, value.Key.Name)
			}
		}
		if e.size.addLine(group.Control, group.Selector, group.Key); e.size.isPastLimit() {
			return
		}
	}
	future := concurrency.FutureLabels(r, facts)
	for _, c := range e.index.For(r.Namespace) {
		if e.size.addWork(e.controls[e.controlIndex[keyOf(c)]].size); e.size.isPastLimit() {
			return
		}
		if !joined.Has(c) {
			miss := Miss{Control: c.String(), Why: c.WhyNot(r, facts, future)}
			out.Misses = append(out.Misses, miss)
			e.size.addLine(miss.Control, miss.Why)
		}
	}
}

func (e *explainer) claims(out *Run, r, started *run.Run, around volumes.Surroundings) {
	warnings, mistake := around.Check(r)
	out.Warnings = append(out.Warnings, warnings...)
	if mistake != nil {
		out.Refusals = append(out.Refusals, mistake.Error())
	}
	for _, w := range r.Workspaces {
		claim := Claim{Workspace: w.Name, Claim: w.Claim, Fate: "never touched: it is not from this run's template"}
		if w.Template != nil {
			claim.Fate = around.Fate(started)
		}
		out.Claims = append(out.Claims, claim)
		if e.size.addLine(claim.Workspace, claim.Claim, claim.Fate); e.size.isPastLimit() {
			return
		}
	}
}

func stampsOf(before, after *run.Run) Stamps {
	var stamps Stamps
	changed := func(before, after map[string]string) map[string]string {
		for key := range before {
			if _, kept := after[key]; !kept {
				stamps.Removed = append(stamps.Removed, key)
			}
		}
		set := maps.Clone(after)
		maps.DeleteFunc(set, func(key, value string) bool {
			was, had := before[key]
			return had && was == value && !run.IsStampLabel(key) && !run.IsStampAnnotation(key)
		})
		return set
	}
	stamps.Labels, stamps.Annotations = changed(before.Labels, after.Labels), changed(before.Annotations, after.Annotations)
	slices.Sort(stamps.Removed)
	if after.Held() {
		stamps.Status = after.SpecStatus
	}
	return stamps
}

func apply(manifest []byte, ops []patch.Op) ([]byte, error) {
	decoded, err := jsonpatch.DecodePatch(patch.Encode(ops))
	if err != nil {
		return nil, err
	}
	return decoded.Apply(manifest)
}
