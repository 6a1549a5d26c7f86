package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/mutators"
)

func (e *explainer) run(ctx context.Context, in runInput) (Run, error) {
	r, ns := in.run.Clone(), e.namespace(in.run.Namespace)
	out := Run{Source: in.Position(), Kind: r.Kind, Namespace: r.Namespace, Name: r.Name, GenerateName: r.GenerateName, Mutated: in.JSON}
	e.size.addLine(out.Source, r.Namespace, r.Name, r.GenerateName)
	s := e.subjectOf(&out, in, r, ns.Labels)
	reach := e.reachOf(ctx, r, ns.Labels)
	if reach.why != "" {
		e.note(&out, reach.why)
	}
	if reach.because("") == outOfReach {
		return out, nil
	}

	index, mayJoin := e.indexFor(s)
	result, err := e.admit(ctx, s, index, reach)
	if err != nil {
		return out, in.Locate(err)
	}
	out.Warnings = slices.DeleteFunc(result.Warnings, s.isUnknown) // Such a warning quotes the value that it is about.
	if result.Denial != nil {
		out.Refusals = append(out.Refusals, result.Denial.Message)
		if r.Excess != nil {
			return out, nil //nolint:nilerr // The refusal says so, and the rest of the run has not been read.
		}
	}
	out.Held, out.Stamps = r.Held(), stampsOf(in.run, r)
	if r.Cancelling() {
		e.note(&out, "its spec.status cancels it, so usher ends it without running its finally tasks")
	}
	if reach.concurrency != config.Disabled {
		assignment := concurrency.Assign(r, s.facts, index)
		out.Groups, out.MayJoin = e.join(&out, s, assignment), slices.Concat(mayJoin, e.undecided(s, assignment))
		e.checkReruns(&out, s, in.creator, assignment)
		out.hideUnknownHashes(assignment)
	}
	started := s.onceStarted()
	e.tasks(&out, started, e.tasksOf(in), in.settings, reach)
	if r.Kind == run.PipelineRun && (in.lacksPipeline || (r.Ref != nil && s.facts.Definition.State != definition.Known)) {
		e.mayJoinByItsTasks(&out, s)
	}
	if reach.concurrency != config.Disabled {
		e.misses(&out, s)
		e.addLockOrder(started, in)
	}
	e.claims(&out, s, started.Run, volumes.Surroundings{Namespace: ns.Settings, Chart: e.Chart.Claims, Tekton: e.Tekton}, reach.volumes)

	out.Mutated, err = apply(in.JSON, result.Patch)
	return out, in.Locate(err)
}

// subjectOf gathers what is known of a run, and notes what is not.
func (e *explainer) subjectOf(out *Run, in runInput, r *run.Run, namespaceLabels map[string]string) subject {
	s := subject{Run: r, facts: concurrency.Facts{NamespaceLabels: namespaceLabels, Tekton: e.Tekton}, lacksDefinition: in.lacksPipeline}
	if by := in.creator; by != nil {
		out.CreatedBy, out.Notes = by.name, slices.Clone(by.notes)
		s.doubts = doubts{hasPlaceholders: true, optionalLabel: by.optionalLabel}
		e.size.addLine(append(by.notes[:len(by.notes):len(by.notes)], by.name)...)
	}
	if e.learnDefinition(out, &s); e.needsOutline(r.Namespace) {
		s.facts.Outline = e.outlineOf(in)
	}
	switch {
	case s.awaitsFetch():
		e.note(out, "the answer depends on its remote "+definitionKind(r)+", whose labels, defaults and tasks are not known. Pass that file too")
	case s.lacksDefinition:
		e.note(out, "the run refers to a definition that is not in the input, so its labels, defaults and tasks are not known")
	}
	if s.isUnknown(string(r.SpecStatus)) {
		r.SpecStatus = run.StatusNone
		e.note(out, "its spec.status is not known, so this takes it to be empty")
	}
	if e.blind {
		e.note(out, "you may not list cluster controls, so they are left out")
	}
	return s
}

// admit runs the webhook's own chain, which changes the subject.
func (e *explainer) admit(ctx context.Context, s subject, index *concurrency.Index, reach reach) (admission.Result, error) {
	var lookup mutators.Lookup
	if reach.concurrency == config.Enforce {
		lookup = func(context.Context, *run.Run) (*concurrency.Index, concurrency.Facts, error) {
			arriving := s.facts
			arriving.Definition = definition.OnArrival(s.Run, s.facts.Definition.Definition)
			return index, arriving, nil
		}
	}
	plansAffinity := reach.affinity == config.Enforce && !e.Chart.Scope.For(s.Kind).Disabled
	request := &admission.Request[run.Run]{Operation: admissionv1.Create, Namespace: s.Namespace, Object: s.Run}
	return admission.Chain(ctx, request, mutators.CreateChain(plansAffinity, lookup, e.Chart.TektonUser(), stoppedClock{now: e.Now}))
}

// stoppedClock gives every run the same arrival.
type stoppedClock struct {
	clock.RealClock

	now time.Time
}

func (c stoppedClock) Now() time.Time { return c.now }

// hideUnknownHashes takes the groups in the order of the assignment's memberships.
func (out *Run) hideUnknownHashes(assignment concurrency.Assignment) {
	for i, group := range out.Groups {
		label := assignment.Memberships[i].Control.Label()
		if _, isStamped := out.Stamps.Labels[label]; isStamped {
			out.Stamps.Labels[label] = group.Hash
		}
	}
}

func (s subject) onceStarted() subject {
	s.Run = concurrency.OnceStarted(s.Run, s.facts)
	return s
}

func (e *explainer) claims(out *Run, s subject, started *run.Run, around volumes.Surroundings, mode config.Mode) {
	isPolicy := func(key string) bool { return key == v1alpha1.AnnotationCleanup || key == v1alpha1.AnnotationRetention }
	known, fate := s.Clone(), ""
	maps.DeleteFunc(known.Annotations, func(key, value string) bool {
		if isPolicy(key) && s.isUnknown(value) {
			fate = cmp.Or(fate, fmt.Sprintf("not known, since %s is %s", key, value))
		}
		return isPolicy(key) && s.isUnknown(value)
	})
	switch warnings, mistake := around.Check(known); {
	case mode == config.Disabled, fate != "" && mistake == nil:
	case mistake != nil && mode == config.Enforce:
		out.Refusals = append(out.Refusals, mistake.Error())
	case mistake != nil:
		e.warn(out, mistake.Error())
	default:
		out.Warnings = append(out.Warnings, warnings...)
	}
	if mode != config.Enforce {
		fate = "left to Tekton, since the chart has volumes.mode " + string(mode)
	}
	for _, w := range s.Workspaces {
		claim := Claim{Workspace: w.Name, Claim: w.Claim, Fate: "never touched: it is not from this run's template"}
		if w.Template != nil {
			claim.Fate = cmp.Or(fate, around.Fate(started))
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
