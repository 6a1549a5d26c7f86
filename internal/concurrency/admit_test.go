package concurrency_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	. "github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func ref(name, resolver string, params ...string) func(*run.Run) {
	return func(r *run.Run) {
		r.Ref = &run.Ref{Name: name, Resolver: resolver}
		for key, value := range Pairs(params...) {
			r.Ref.Params = append(r.Ref.Params, run.Param{Name: key, Value: run.Value{Text: value}})
		}
	}
}

// hashOfAll is that of the one group of a control without grouping keys.
const hashOfAll = "e3b0c44298fc1c149afb"

func childBy(creator run.Creator) Builder {
	return PipelineRun("a").HeldAt(-9).ChildOf(PipelineRun("root")).With(func(r *run.Run) { r.CreatedBy = creator })
}

func TestAdmit(t *testing.T) {
	generated := func(r *run.Run) { r.Name, r.GenerateName = "", "lint-" }
	const group, pipeline = v1alpha1.LabelGroupPrefix + "q", v1alpha1.LabelPipeline + "="
	held := []string{v1alpha1.LabelHeld + "=true", group + "=*"}
	for name, tc := range map[string]struct {
		run     Builder
		control string
		version string
		labels  []string
		status  run.Status
	}{
		"a reference gives the pipeline label": {
			run: PipelineRun("a").With(ref("lint", "")), labels: append(held, pipeline+"lint"), status: run.PipelineRunPending,
		},
		"an inline spec is named for the run": {run: PipelineRun("a"), labels: append(held, pipeline+"a"), status: run.PipelineRunPending},
		"or for its generateName": {
			run: PipelineRun("").With(generated), labels: append(held, pipeline+"lint"), status: run.PipelineRunPending,
		},
		"but not on an older Tekton": {
			run: PipelineRun("").With(generated), version: "v1.12.0", labels: held, status: run.PipelineRunPending,
		},
		"a bundle names its pipeline": {
			run:    PipelineRun("a").With(ref("", "bundles", "kind=pipeline", "name=$(params.p)")).Param("p", "lint"),
			labels: append(held, pipeline+"lint"), status: run.PipelineRunPending,
		},
		"git does not": {run: PipelineRun("a").With(ref("", "git")), labels: held, status: run.PipelineRunPending},
		"a name that is no label value": {
			run: PipelineRun("a").With(ref(strings.Repeat("x", 64), "")), labels: held, status: run.PipelineRunPending,
		},
		"the user's pipeline label stays": {
			run: PipelineRun("a").With(ref("lint", "")).Label(pipeline + "mine"), labels: append(held, pipeline+"mine"),
			status: run.PipelineRunPending,
		},
		"a parked run is stamped, not held": {
			run: PipelineRun("a").Spec(run.PipelineRunPending), labels: []string{group + "=*", pipeline + "a"}, status: run.PipelineRunPending,
		},
		"a cancelled run stays so": {
			run: PipelineRun("a").Spec(run.Cancelled), labels: []string{group + "=*", pipeline + "a"}, status: run.Cancelled,
		},
		"a copied hold goes": {
			run: PipelineRun("a").HeldAt(-9).Label(group+"=old", v1alpha1.LabelReleased+"=true"), control: "selector: {matchLabels: {a: b}}",
		},
		"an audited run is not held": {run: PipelineRun("a"), control: "mode: Audit"},
		"a child keeps only its root's slot": {
			run: childBy(run.ByParent("root")).Label(group + "=" + hashOfAll), labels: []string{group + "=*"},
		},
		"and is held where its root has none": {
			run: childBy(run.ByParent("root")), labels: append(held, v1alpha1.LabelPipeline+"=a"), status: run.PipelineRunPending,
		},
		"or if Tekton has not created it": {
			run: childBy(run.ByUser).Label(group + "=" + hashOfAll), labels: append(held, v1alpha1.LabelPipeline+"=a"),
			status: run.PipelineRunPending,
		},
		"a TaskRun matches on its task's name": {
			run: TaskRun("a").With(ref("build", "")), control: "runKind: TaskRun, selector: {matchLabels: {tekton.dev/task: build}}",
			labels: held, status: run.TaskRunPending,
		},
		"but is not held where it cannot wait": {run: TaskRun("a"), control: "runKind: TaskRun", version: "v1.10.3"},
		"or where that is not known":           {run: TaskRun("a"), control: "runKind: TaskRun", version: "unknown"},
		"a remote run waits for its name": {
			run: PipelineRun("a").With(ref("", "git")), control: "selector: {matchLabels: {tekton.dev/pipeline: x}}",
			labels: held[:1], status: run.PipelineRunPending,
		},
		"unless another label rules it out": {
			run: PipelineRun("a").With(ref("", "git")).Label("a=c"), control: "selector: {matchLabels: {tekton.dev/pipeline: x, a: b}}",
			labels: []string{"a=c"},
		},
		"a remote run waits for any label that it lacks": {
			run: PipelineRun("a").With(ref("", "git")), control: "selector: {matchLabels: {a: b}}", labels: held[:1], status: run.PipelineRunPending,
		},
		"unless its reference names another pipeline": {
			run: PipelineRun("a").With(ref("", "bundles", "kind=pipeline", "name=y")), control: "selector: {matchLabels: {tekton.dev/pipeline: x}}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			facts, c, r := Current, Controls("q: strategy: Queue, "+tc.control), tc.run.Run
			if tc.version != "" {
				facts.Tekton.Version = tc.version
			}
			concurrency.Admit(r, facts, c, At(5)).Change.Apply(r)
			if again := concurrency.Admit(r, facts, c, At(5)).Change.Apply(r); len(again) > 0 {
				t.Errorf("a second pass changes %v", again)
			}
			if r.Labels[group] != "" {
				r.Labels[group] = "*"
			}
			if diff := cmp.Diff(Pairs(tc.labels...), r.Labels); diff != "" || r.SpecStatus != tc.status {
				t.Errorf("spec.status %q, want %q; labels (-want +got):\n%s", r.SpecStatus, tc.status, diff)
			}
			if root := r.Kind == run.PipelineRun && !r.IsChild(); (root || r.Held()) != r.Arrived().Equal(At(5)) {
				t.Errorf("arrived at %s", r.Arrived())
			}
		})
	}
}

func TestTooManyControlsRefuseARootAndNeverAChild(t *testing.T) {
	var controls []string
	for i := range concurrency.MaxControls + 1 {
		controls = append(controls, fmt.Sprint("q", i, ": strategy: Queue, runKind: TaskRun"))
	}
	refusal := func(b Builder, n int) string {
		return concurrency.Admit(b.Run, Current, Controls(controls[:n]...), At(0)).Refusal
	}
	if refusal(TaskRun("a"), len(controls)) == "" || refusal(TaskRun("a"), concurrency.MaxControls) != "" ||
		refusal(TaskRun("a").ChildOf(PipelineRun("p")), len(controls)) != "" {
		t.Error("want only a run of its own refused, and only beyond the limit")
	}
}

func TestControlsThatOnlyMaySelectARemoteRunDoNotRefuseIt(t *testing.T) {
	var controls []string
	for i := range concurrency.MaxControls + 1 {
		controls = append(controls, fmt.Sprintf("q%d: strategy: Queue, selector: {matchLabels: {app: a%[1]d}}", i))
	}
	if a := concurrency.Admit(PipelineRun("a").With(ref("", "git")).Run, Current, Controls(controls...), At(0)); a.Refusal != "" {
		t.Error(a.Refusal)
	}
}

func TestRunsShareAGroupExactlyWhenTheirValuesAreEqual(t *testing.T) {
	c := Controls("q: strategy: Queue, groupByAnnotations: [a, b]")
	value := rapid.SampledFrom([]string{
		"", "x", "x\n", "=1:x", "x\nannotation b", "x\nannotation b=1:x", strings.Repeat("long", 200), strings.Repeat("long", 201),
	})
	annotations := rapid.MapOf(rapid.SampledFrom([]string{"a", "b"}), value)
	rapid.Check(t, func(t *rapid.T) {
		one, other := PipelineRun("one").Run, PipelineRun("other").Run
		one.Annotations, other.Annotations = annotations.Draw(t, "one"), annotations.Draw(t, "other")
		equal := cmp.Equal(one.Annotations, other.Annotations)
		other.Compact() // As the controller sees it.
		if shared := concurrency.Assign(one, Current, c).Memberships[0].Hash == concurrency.Assign(other,
			Current, c).Memberships[0].Hash; shared != equal {
			t.Fatalf("share a group: %t", shared)
		}
	})
}

// Running runs carry this hash, so changing it would give their slots away at an upgrade.
func TestGroupHashIsStable(t *testing.T) {
	withDefault := func(r *run.Run) { r.Defaults = run.Params{{Name: "env", Value: run.Value{Text: "prod"}}} }
	array := func(r *run.Run) {
		r.Params = run.Params{{Name: "env", Value: run.Value{Text: `["a","b"]`, Structured: true}}}
	}
	pipeline := &definition.Definition{
		Name: "deploy", Labels: Pairs("app=shop"), Annotations: Pairs("branch=refs/heads/main"),
		Defaults: run.Params{{Name: "env", Value: run.Value{Text: "prod"}}},
	}
	referring := func() Builder { return PipelineRun("a").With(ref("deploy", "")) }
	for name, tc := range map[string]struct {
		keys string
		run  Builder
		want string
	}{
		"no key": {"", PipelineRun("a"), "e3b0c44298fc1c149afb"},
		"a label": {
			"groupBy: [tekton.dev/pr-number]", PipelineRun("a").Label("tekton.dev/pr-number=17"), "6225be022636c7cb7f18",
		},
		"a missing label":      {"groupBy: [app]", PipelineRun("a"), "50e5fe3821c80b9eac4a"},
		"an empty label":       {"groupBy: [app]", PipelineRun("a").Label("app="), "62121739f17bcd97ffee"},
		"the Pipeline's label": {"groupBy: [app]", referring(), "0c95dd6b2cbb7d7694f5"},
		"the Pipeline's name":  {"groupBy: [tekton.dev/pipeline]", referring(), "494744d32842c956ef25"},
		"an annotation": {
			"groupByAnnotations: [branch]", PipelineRun("a").Annotate("branch=refs/heads/main"), "9180117e5a8d28d02575",
		},
		"the Pipeline's annotation": {"groupByAnnotations: [branch]", referring(), "9180117e5a8d28d02575"},
		"a long annotation": {
			"groupByAnnotations: [branch]", PipelineRun("a").Annotate("branch=" + strings.Repeat("x", 513)), "6819127a92665959ac86",
		},
		"a parameter":            {"groupByParams: [env]", PipelineRun("a").Param("env", "prod"), "4b51d767e336454682fb"},
		"an array parameter":     {"groupByParams: [env]", PipelineRun("a").With(array), "3a81376ed5a6bc68fae6"},
		"an inline default":      {"groupByParams: [env]", PipelineRun("a").With(withDefault), "4b51d767e336454682fb"},
		"the Pipeline's default": {"groupByParams: [env]", referring(), "4b51d767e336454682fb"},
		"several keys, unsorted": {
			"groupBy: [b, app], groupByAnnotations: [branch], groupByParams: [env]", referring().Label("b=1"), "726c7abbb4f962769d4c",
		},
	} {
		facts := Current
		if tc.run.Ref != nil {
			facts.Definition = definition.Found(pipeline)
		}
		if got := concurrency.Assign(tc.run.Run, facts, Controls("q: strategy: Queue, "+tc.keys)).Memberships[0].Hash; got != tc.want {
			t.Errorf("%s: got %s; want %s", name, got, tc.want)
		}
	}
}

func TestIndexFindsWhatAScanWould(t *testing.T) {
	word := rapid.SampledFrom([]string{"a", "b", "c"})
	requirement := rapid.Custom(func(t *rapid.T) metav1.LabelSelectorRequirement {
		r := metav1.LabelSelectorRequirement{
			Key:      word.Draw(t, "key"),
			Operator: rapid.SampledFrom([]metav1.LabelSelectorOperator{"In", "NotIn", "Exists", "DoesNotExist"}).Draw(t, "operator"),
		}
		if strings.HasSuffix(string(r.Operator), "In") {
			r.Values = rapid.SliceOfN(word, 1, 3).Draw(t, "values")
		}
		return r
	})
	rapid.Check(t, func(t *rapid.T) {
		r := PipelineRun("a").Run
		r.Labels = rapid.MapOf(word, word).Draw(t, "labels")
		var (
			controls  []*concurrency.Control
			want, got []string
		)
		for i := range 8 {
			control := Resource(fmt.Sprint("c", i), "")
			control.Spec.Selector = metav1.LabelSelector{
				MatchLabels:      rapid.MapOfN(word, word, 0, 2).Draw(t, "match"),
				MatchExpressions: rapid.SliceOfN(requirement, 0, 2).Draw(t, "expressions"),
			}
			controls = append(controls, concurrency.Compile(control, At(0)))
			if selector, _ := metav1.LabelSelectorAsSelector(&control.Spec.Selector); selector.Matches(labels.Set(r.Labels)) {
				want = append(want, control.Name)
			}
		}
		for _, membership := range concurrency.Assign(r, Current, concurrency.NewIndex(controls...)).Memberships {
			got = append(got, membership.Control.Name)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestEditTakesEffectNoEarlierThanItWasMade(t *testing.T) {
	at := func(seconds float64) *metav1.Time { return new(metav1.NewTime(At(seconds))) }
	for name, tc := range map[string]struct {
		generation int64
		written    *metav1.Time
		status     v1alpha1.ControlStatus
		want       time.Time
	}{
		"a new control counts from its creation": {generation: 1, written: at(50), want: At(0)},
		"an edit from when it was written":       {generation: 2, written: at(99), want: At(99)},
		"or, if that is stale, from now":         {generation: 2, written: at(50), want: At(100)},
		"a restart reads it from the status": {
			generation: 2, written: at(99), status: v1alpha1.ControlStatus{ObservedGeneration: 2, EffectiveSince: at(7)}, want: At(7),
		},
		"but not from an older generation's": {
			generation: 3, status: v1alpha1.ControlStatus{ObservedGeneration: 2, EffectiveSince: at(7)}, want: At(100),
		},
	} {
		r := Resource("c", "")
		r.Generation, r.Status, r.ManagedFields = tc.generation, tc.status, []metav1.ManagedFieldsEntry{{Time: tc.written}}
		if got := concurrency.Compile(r, At(100.5)).Since; !got.Equal(tc.want) {
			t.Errorf("%s: got %s; want %s", name, got, tc.want)
		}
	}
}

func TestValidateUpdate(t *testing.T) {
	held := func() Builder { return PipelineRun("a").HeldAt(1) }
	parked := func() Builder { return PipelineRun("a").Spec(run.PipelineRunPending) }
	for name, tc := range map[string]struct {
		old, updated Builder
		refused      bool
	}{
		"starting a held run":             {held(), held().Spec(run.StatusNone), true},
		"withdrawing its cancel":          {held().Spec(run.Cancelled), held().Spec(run.StatusNone), true},
		"withdrawing its graceful cancel": {held().Spec(run.StoppedRunFinally), held().Spec(run.StatusNone), true},
		"moving it up the queue":          {held(), held().ArrivedAt(0), true},
		"cancelling it":                   {held(), held().Spec(run.Cancelled), false},
		"labelling it":                    {held(), held().Label("a=b", v1alpha1.LabelPipeline+"=x"), false},
		"un-parking, once usher holds it": {parked(), held(), false},
		"a hold label on a started run":   {held().StartedAt(1).Spec(run.Cancelled), held().StartedAt(1).Spec(run.StatusNone), false},
	} {
		if why := concurrency.ValidateUpdate(tc.old.Run, tc.updated.Run); (why != "") != tc.refused {
			t.Errorf("%s: %q", name, why)
		}
	}
}

func TestPipelineInABundleIsNotTakenForALocalOne(t *testing.T) {
	r, err := run.Read([]byte(`{"kind":"PipelineRun","spec":{"pipelineRef":{"name":"build","bundle":"registry.example.com/ci"}}}`))
	if err != nil {
		t.Fatal(err)
	}
	if local, name := definition.LocalName(r), concurrency.FutureLabels(r, Current)[v1alpha1.LabelPipeline]; local != "" ||
		name != "build" {
		t.Errorf("the local Pipeline is %q, and the label will be %q", local, name)
	}
}

func TestPipelinesAnnotationGroupsARunBeforeItStarts(t *testing.T) {
	c, facts := Controls("c: strategy: Cancel, groupByAnnotations: [team]"), Current
	facts.Definition = definition.Found(&definition.Definition{Annotations: Pairs("team=a")})
	early, late := concurrency.Assign(PipelineRun("a").Run, facts, c), concurrency.Assign(PipelineRun("a").Annotate("team=a").Run, Current, c)
	if early.Memberships[0].Hash != late.Memberships[0].Hash {
		t.Errorf("the run moves from %s to %s", early.Memberships[0].Describe(), late.Memberships[0].Describe())
	}
}

func TestGroupLabelTakesNoSlotFromANamespaceThatTheControlLeavesOut(t *testing.T) {
	c := Controls("cluster: strategy: Queue, scope: Cluster, namespaceSelector: {matchLabels: {team: a}}")
	tombstone := PipelineRun("a").Label(v1alpha1.LabelClusterGroupPrefix + "cluster=hash").Run
	for name, tc := range map[string]struct {
		namespace map[string]string
		want      bool
	}{
		"its own team's":             {Pairs("team=a"), true},
		"another team's":             {Pairs("team=b"), false},
		"one that could not be read": {nil, true},
	} {
		if got := concurrency.AssignTombstone(tombstone, concurrency.Facts{NamespaceLabels: tc.namespace}, c).TakesSlot(); got != tc.want {
			t.Errorf("in %s it takes a slot: %t", name, got)
		}
	}
}
