package charts_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	"google.golang.org/protobuf/types/known/structpb"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/charts/charttest"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/run/runtest"
)

// creation is Tekton's create of a task, as the gate's policies see it.
type creation struct {
	parent          *run.Run
	name, task      string
	control         *concurrency.Resource
	namespaceLabels map[string]string
}

// refusalsOf has a program for each of the gate's policies, which is true if that refuses a request.
func refusalsOf(t *testing.T) map[string]cel.Program {
	t.Helper()
	options := []cel.EnvOption{cel.OptionalTypes(), ext.Strings()}
	for _, name := range []string{"object", "params", "namespaceObject", "request"} {
		options = append(options, cel.Variable(name, cel.DynType))
	}
	env, err := cel.NewEnv(options...)
	Must(t, err)
	refusals := map[string]cel.Program{}
	policies := charttest.Render[admissionregistrationv1.ValidatingAdmissionPolicy](t, "logLevel=info", "ValidatingAdmissionPolicy")
	for _, policy := range policies {
		if policy.Labels["app.kubernetes.io/component"] == "gate" {
			matches, allows := policy.Spec.MatchConditions[0].Expression, policy.Spec.Validations[0].Expression
			ast, issues := env.Compile(fmt.Sprintf("(%s) && !(%s)", matches, allows))
			Must(t, issues.Err())
			refusals[policy.Name], err = env.Program(ast)
			Must(t, err)
		}
	}
	return refusals
}

// gate returns whether the chart's policies refuse a task.
func gate(t *testing.T) func(creation) bool {
	t.Helper()
	refusals := refusalsOf(t)
	return func(c creation) bool {
		task := metav1.ObjectMeta{
			Name: c.name, Labels: runtest.Builder{Run: c.parent.Clone()}.Label(v1alpha1.LabelPipelineTask + "=" + c.task).Labels,
			Annotations: c.parent.Annotations, OwnerReferences: []metav1.OwnerReference{{Name: c.parent.Name, UID: c.parent.UID}},
		}
		input := map[string]any{
			"object":          asStruct(t, metav1.PartialObjectMetadata{ObjectMeta: task}),
			"params":          asStruct(t, c.control),
			"namespaceObject": asStruct(t, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: c.namespaceLabels}}),
			"request": asStruct(t,
				json.RawMessage(`{"userInfo":{"username":"system:serviceaccount:tekton-pipelines:tekton-pipelines-controller"}}`)),
		}
		ofControl := map[bool]string{false: config.ControlsGatePolicy, true: config.ClusterControlsGatePolicy}[c.control.IsCluster()]
		for _, name := range []string{config.ClosedGatePolicy, ofControl} {
			result, _, err := refusals[name].Eval(input)
			if Must(t, err); result == types.True {
				return true
			}
		}
		return false
	}
}

func asStruct[T any](t *testing.T, object T) *structpb.Struct {
	t.Helper()
	encoded, err := json.Marshal(object)
	Must(t, err)
	converted := new(structpb.Struct)
	Must(t, json.Unmarshal(encoded, converted))
	return converted
}

func TestGateRefusesTheTasksOfExactlyTheRunsThatTheControllerHolds(t *testing.T) {
	refuses, word := gate(t), rapid.SampledFrom([]string{"a", "b"})
	selector := rapid.Custom(func(t *rapid.T) metav1.LabelSelector {
		s := metav1.LabelSelector{MatchLabels: rapid.MapOfN(word, word, 0, 1).Draw(t, "matchLabels")}
		for range rapid.IntRange(0, 2).Draw(t, "expressions") {
			operator := rapid.SampledFrom([]metav1.LabelSelectorOperator{"In", "NotIn", "Exists", "DoesNotExist"}).Draw(t, "operator")
			requirement := metav1.LabelSelectorRequirement{Key: word.Draw(t, "key"), Operator: operator}
			if strings.HasSuffix(string(operator), "In") {
				requirement.Values = rapid.SliceOfN(word, 1, 2).Draw(t, "values")
			}
			s.MatchExpressions = append(s.MatchExpressions, requirement)
		}
		return s
	})
	outcomes := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		control := concurrencytest.Resource(rapid.SampledFrom([]string{"own", "cluster"}).Draw(t, "kind"), rapid.SampledFrom([]string{
			"strategy: Queue", "strategy: Queue, mode: Paused", "strategy: Queue, mode: Audit", "strategy: Queue, runKind: TaskRun",
			"strategy: Cancel",
		}).Draw(t, "spec"))
		if control.Spec.Selector = selector.Draw(t, "selector"); control.IsCluster() {
			control.Spec.NamespaceSelector = selector.Draw(t, "namespaceSelector")
		}
		r := runtest.PipelineRun("build-x7k2p").With(func(r *run.Run) { r.UID, r.Labels = "uid", rapid.MapOf(word, word).Draw(t, "labels") })
		r.Annotate(v1alpha1.AnnotationGate + "=" + rapid.SampledFrom([]string{
			"", "closed:other", "open:other", "open:build*", "closed:uid", "open:uid", "open:build-x7k2p", "open:build-*", "open:root,build-x7k2p",
		}).Draw(t, "gate"))
		facts := concurrency.Facts{NamespaceLabels: rapid.MapOf(word, word).Draw(t, "namespace"), GatesMissedRuns: true}
		isHeld := r.Held() || concurrency.Assign(r.Run, facts, concurrency.NewIndex(concurrency.Compile(control, runtest.At(0)))).Missed
		if got := refuses(creation{r.Run, "build-x7k2p-test", "test", control, facts.NamespaceLabels}); got != isHeld {
			t.Fatalf("the task is refused: %t, and its run is held: %t", got, isHeld)
		}
		outcomes[isHeld]++
	})
	if outcomes[true] == 0 || outcomes[false] == 0 {
		t.Errorf("the cases are one-sided: %v", outcomes)
	}
}

func TestGateNeverRefusesAShardAfterTheFirst(t *testing.T) {
	refuses, control := gate(t), concurrencytest.Resource("own", "strategy: Queue")
	for _, tc := range []struct {
		name, task string
		want       bool
	}{
		{"run-test", "test", true},
		{"run-test-0", "test", true},
		{"run-test-1", "test", false},
		{"run-test-10", "test", false},
		{"run-step-2", "step-2", true},
		{"run-step-2-0", "step-2", true},
		{"run-step-2-2", "step-2", false},
		{"run-1", "1", true},
		{"run-1-1", "1", false},
		{strings.Repeat("x", 56) + "-step-2", "step-2", true},
	} {
		got := refuses(creation{parent: runtest.PipelineRun("run").Run, name: tc.name, task: tc.task, control: control})
		Same(t, "whether "+tc.name+" is refused", got, tc.want)
	}
}

// The webhook sees a run before it has a UID, and before its name is generated.
func TestRunThatTheWebhookLetsStartPassesTheGateAndSoDoesItsChild(t *testing.T) {
	refuses, control := gate(t), concurrencytest.Resource("own", "strategy: Queue")
	admit := func(b runtest.Builder, name string) *run.Run {
		b.UID = ""
		for range 2 {
			concurrency.Admit(b.Run, concurrencytest.Current, concurrency.NewIndex(), runtest.At(0)).Change.Apply(b.Run)
		}
		b.Name, b.UID = name, "uid"
		return b.Run
	}
	long := strings.Repeat("x", 70)
	for generateName, name := range map[string]string{"": "build", "build-": "build-x7k2p", long: long[:58] + "x7k2p"} {
		root := admit(runtest.PipelineRun(map[bool]string{true: name}[generateName == ""]).
			With(func(r *run.Run) { r.GenerateName = generateName }), name)
		child := admit(runtest.PipelineRun("child").
			With(func(r *run.Run) { r.Parent, r.Annotations = root.AsOwner(), root.Clone().Annotations }), "child")
		// The child's own create is judged by its annotation as the webhook has left it.
		asCreated := root.Clone()
		asCreated.Annotations = child.Annotations
		for _, parent := range []*run.Run{root, asCreated, child} {
			if refuses(creation{parent: parent, name: "task", task: "task", control: control}) {
				t.Errorf("a task of %s is refused under %q", parent.Name, parent.Annotations[v1alpha1.AnnotationGate])
			}
		}
	}
}

// Tekton never finishes a matrix after a later shard was refused, so no hook that fails closed may see one.
func TestOnlyAHookThatFailsOpenSeesAShardAfterTheFirst(t *testing.T) {
	env, err := cel.NewEnv(cel.OptionalTypes(), cel.Variable("object", cel.DynType), cel.Variable("oldObject", cel.DynType),
		cel.Variable("request", cel.DynType))
	Must(t, err)
	const failClosed = "webhook.rules.taskRuns.failurePolicy=Fail,webhook.rules.pipelineRuns.failurePolicy=Fail"
	request := asStruct(t,
		json.RawMessage(`{"operation":"CREATE","userInfo":{"username":"system:serviceaccount:tekton-pipelines:tekton-pipelines-controller"}}`))
	shard := asStruct(t, json.RawMessage(`{"metadata":{"name":"run-test-1","labels":{"tekton.dev/pipelineTask":"test"},`+
		`"ownerReferences":[{"kind":"PipelineRun","name":"run","uid":"a","controller":true}]},"spec":{"workspaces":[{}]}}`))
	for values, wantHooks := range map[string]int{failClosed: 2, "concurrency.mode=Audit": 2, "concurrency.mode=Audit," + failClosed: 0} {
		called := 0
		for name, hook := range charttest.Hooks(t, values) {
			if !strings.HasSuffix(name, "runs") || hook.Rules[0].Operations[0] != admissionregistrationv1.Create {
				continue
			}
			ast, issues := env.Compile(hook.MatchConditions[0].Expression)
			Must(t, issues.Err())
			program, err := env.Program(ast)
			Must(t, err)
			result, _, err := program.Eval(map[string]any{"object": shard, "request": request})
			if Must(t, err); result == types.True {
				called++
				Same(t, "the failure policy of "+name, *hook.FailurePolicy, admissionregistrationv1.Ignore)
			}
		}
		Same(t, "the number of hooks that see it with "+values, called, wantHooks)
	}
}

func TestTaskGateRefusesExactlyTheLockedTaskRunsThatTheWebhookHasNotSeen(t *testing.T) {
	const tekton = "system:serviceaccount:tekton-pipelines:tekton-pipelines-controller"
	policy, outcomes := refusalsOf(t)[config.ControlsTaskGatePolicy], map[bool]int{}
	rapid.Check(t, func(rt *rapid.T) {
		oneOf := func(values ...string) string { return rapid.SampledFrom(values).Draw(rt, "choice") }
		resource := concurrencytest.Resource("own", "strategy: Queue, selector: {matchLabels: {tekton.dev/task: deploy}}, "+oneOf(
			"runKind: TaskRun, slotPer: PipelineRun", "runKind: TaskRun, slots: [a]",
			"runKind: TaskRun, pauses: [{schedule: '@daily', duration: 1h}]",
			"runKind: TaskRun, slotPer: TaskRun", "runKind: TaskRun, slots: [a], mode: Audit", "slots: [a]"))
		control, user := concurrency.Compile(resource, runtest.At(0)), oneOf(tekton, "alice")
		task := runtest.TaskRun("run-deploy").With(func(r *run.Run) { r.Ref, r.CreatedBy = &run.Ref{Name: oneOf("deploy", "build")}, run.ByUser })
		// Each brings the stamps of another run: its parent, or its original.
		if task.Label(v1alpha1.LabelReleased + "=true").Annotate(v1alpha1.AnnotationCreatedBy + "=parent:other"); user == tekton {
			task.ChildOf(runtest.PipelineRun("run")).CreatedBy = run.ByParent("run")
		}
		isSeen := rapid.Bool().Draw(rt, "seen")
		if isSeen {
			concurrency.Admit(task.Run, concurrencytest.Current, concurrency.NewIndex(control), runtest.At(0)).Change.Apply(task.Run)
		}
		meta, err := json.Marshal(metav1.ObjectMeta{
			Name: task.Name, Labels: task.Labels, Annotations: task.Annotations, OwnerReferences: []metav1.OwnerReference{{Name: "run", UID: "run"}},
		})
		Must(t, err)
		result, _, err := policy.Eval(map[string]any{
			"object":  asStruct(t, json.RawMessage(fmt.Sprintf(`{"metadata":%s,"spec":{"taskRef":{"name":%q}}}`, meta, task.Ref.Name))),
			"params":  asStruct(t, resource),
			"request": asStruct(t, json.RawMessage(`{"userInfo":{"username":"`+user+`"}}`)),
		})
		want := !isSeen && control.GatesTasks() && task.Ref.Name == "deploy"
		if outcomes[want]++; err != nil || (result == types.True) != want {
			rt.Fatalf("it is refused: %v, %v; want %t", result, err, want)
		}
	})
	if outcomes[true] == 0 || outcomes[false] == 0 {
		t.Errorf("the cases are one-sided: %v", outcomes)
	}
}
