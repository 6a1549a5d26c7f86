package plan_test

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/plan"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/run/runtest"
)

// planOf takes the inside of a pipelineSpec. The run has env=prod, and the namespace one Task and one Pipeline.
func planOf(t *testing.T, spec string) *plan.Plan {
	t.Helper()
	manifest, err := yaml.YAMLToJSON([]byte("{kind: PipelineRun, metadata: {name: run, namespace: ci}, " +
		"status: {pipelineSpec: {" + spec + "}}, " +
		"spec: {params: [{name: env, value: prod}], taskRunSpecs: [{pipelineTaskName: labelled, metadata: {labels: {lock: 'yes'}}}]}}"))
	if err != nil {
		t.Fatal(err)
	}
	root, pipeline, err := plan.ReadStarted(manifest)
	if err != nil {
		t.Fatal(err)
	}
	local := map[string]*definition.Definition{
		"apply": {Labels: runtest.Pairs("lock=yes"), Defaults: run.Params{{Name: "env", Value: run.Value{Text: "qa"}}}},
		"ship":  {Tasks: []definition.Task{{Name: "inner", Ref: &definition.TaskRef{Name: "apply"}}}},
	}
	return plan.Of(root, pipeline, concurrencytest.Current, func(r *run.Run) definition.Result {
		return definition.OnArrival(r, local[r.Ref.Name])
	})
}

func TestExpect(t *testing.T) {
	control := concurrencytest.Controls(
		"c: strategy: Queue, runKind: TaskRun, selector: {matchLabels: {lock: 'yes'}}, groupByParams: [env]").All()[0]
	const locked = "name: t, taskSpec: {metadata: {labels: {lock: 'yes'}}}"
	for task, want := range map[string]string{
		"name: t, taskSpec: {}": "",
		locked:                  "t no env",
		locked + ", params: [{name: env, value: $(params.env)}]":                         "t env=prod",
		locked + ", params: [{name: env, value: $(tasks.a.results.env)}]":                "t maybe",
		locked + ", matrix: {params: [{name: env, value: [a, $(params.env)]}]}":          "t env=a, t env=prod",
		locked + ", matrix: {params: [{name: env, value: '$(tasks.a.results.all[*])'}]}": "t maybe",
		locked + ", when: [{input: $(params.env), operator: notin, values: [prod]}]":     "",
		locked + ", when: [{input: $(tasks.a.results.x), operator: in, values: [z]}]":    "t no env",
		locked + ", when: [{cel: 'false'}]":                                              "t no env",
		"name: labelled, taskSpec: {}":                                                   "labelled no env",
		"name: t, taskRef: {name: apply}":                                                "t env=qa",
		"name: t, taskRef: {resolver: git}":                                              "t maybe",
		"name: t, taskRef: {apiVersion: example.com/v1, kind: Approval}":                 "",
		"name: t, pipelineRef: {name: ship}":                                             "t/inner env=qa",
		"name: t, pipelineRef: {resolver: git}":                                          "t maybe",
	} {
		var got []string
		for _, expected := range planOf(t, "tasks: [{"+task+"}]").Expect(control) {
			got = append(got, expected.Path+" "+map[bool]string{true: expected.Describe(), false: "maybe"}[expected.IsCertain])
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q; want %q", task, got, want)
		}
	}
}

func TestOutlasts(t *testing.T) {
	order := planOf(t, `tasks: [{name: a}, {name: beside}, {name: b, params: [{name: p, value: "x $(tasks.a.results.r)"}]},
  {name: c, runAfter: [b], pipelineSpec: {tasks: [{name: one}, {name: two, when: [{input: $(tasks.one.results.r)}]}]}},
  {name: loop, runAfter: [loop]}], finally: [{name: f}, {name: g}]`).Order
	for pair, want := range map[string]bool{
		"a a": true, "b a": true, "c a": true, "c/two a": true, "c/two c/one": true, "c c/one": true, "f c/two": true, "f beside": true,
		"c/one c": true, "a b": false, "beside a": false, "c/one c/two": false, "b c/one": false, "f g": false, "a f": false, "loop a": false,
	} {
		if path, other, _ := strings.Cut(pair, " "); order.Outlasts(path, other) != want {
			t.Errorf("%s outlasts %s: %t", path, other, !want)
		}
	}
}
