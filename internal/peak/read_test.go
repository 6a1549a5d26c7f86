package peak_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/run"
)

func asJSON(t *testing.T, flow string) []byte {
	t.Helper()
	converted, err := yaml.YAMLToJSON([]byte("{" + flow + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return converted
}

func cpus(n string) string {
	return "taskSpec: {steps: [{computeResources: {requests: {cpu: " + n + "}}}]}"
}

func TestRead(t *testing.T) {
	const claim = "workspaces: [{name: w, volumeClaimTemplate: {}}], "
	inline := func(tasks string) string { return "pipelineSpec: {tasks: [" + tasks + "]}" }
	stored := map[string]string{
		"small": "steps: [{computeResources: {requests: {cpu: 1}}}]",
		"pair":  "tasks: [{name: a, " + cpus("1") + "}, {name: b, " + cpus("2") + "}]",
	}
	for name, tc := range map[string]struct{ kind, spec, limitRange, defaults, want, doubt string }{
		"steps and sidecars add up, over the template": {
			spec: inline("{name: a, taskSpec: {stepTemplate: {computeResources: {requests: {cpu: 1, memory: 1Gi}}}, " +
				"steps: [{}, {computeResources: {requests: {cpu: 2}}}], sidecars: [{computeResources: {limits: {example.com/gpu: 1}}}]}}"),
			want: "cpu=3 example.com/gpu=1 memory=2Gi pods=1",
		},
		"v1beta1": {spec: inline("{name: a, taskSpec: {steps: [{name: s, resources: {requests: {cpu: 1}}}, "+
			"{resources: {requests: {cpu: 1}}}]}}") +
			", taskRunSpecs: [{pipelineTaskName: a, stepOverrides: [{name: s, resources: {requests: {cpu: 3}}}]}]", want: "cpu=4 memory=0 pods=1"},
		"task-level resources replace the steps'": {
			spec: inline("{name: a, taskSpec: {steps: [{}, {}, {computeResources: {requests: {cpu: 9}}}]}}") +
				", taskRunSpecs: [{pipelineTaskName: a, computeResources: {requests: {cpu: 1}}}]", want: "cpu=999m memory=0 pods=1",
		},
		"a LimitRange's default is divided between the steps": {
			spec: inline("{name: a, taskSpec: {steps: [{}, {}], sidecars: [{}]}}"), limitRange: "default: {cpu: 1}", want: "cpu=2 memory=0 pods=1",
		},
		"an init container may be the largest": {
			spec: inline("{name: a, " + cpus("1") + "}"), defaults: "prepare: {requests: {cpu: 2}}", want: "cpu=2 memory=0 pods=1",
		},
		"a result orders tasks, and a when counts as true": {
			spec: inline("{name: a, " + cpus("1") + "}, {name: b, when: [{input: $(tasks.a.results.r), values: []}], " + cpus("2") + "}"),
			want: "cpu=2 memory=0 pods=1",
		},
		"a matrix over a parameter, with an include that fits no shard": {
			spec: "params: [{name: os, value: [a, b, c]}], " + inline(`{name: a, matrix: {params: [{name: os, value: "$(params.os[*])"}, `+
				"{name: arch, value: [x, z]}], include: [{params: [{name: os, value: d}]}, {params: [{name: os, value: a}]}]}, "+cpus("1")+"}"),
			want: "cpu=7 memory=0 pods=7",
		},
		"a matrix over results counts once": {
			spec: inline(`{name: a, matrix: {params: [{name: os, value: "$(tasks.x.results.os[*])"}]}, ` + cpus("1") + "}"),
			want: "cpu=1 memory=0 pods=1", doubt: "the matrix of a depends on results",
		},
		"a custom task counts once": {
			spec: inline("{name: a, taskRef: {apiVersion: example.com/v1, kind: Wait}}"), want: "cpu=0 memory=0 pods=1", doubt: "a is a custom task",
		},
		"a stored Pipeline and the assistant": {spec: claim + "pipelineRef: {name: pair}", want: "cpu=3050m memory=100Mi pods=3"},
		"a child pipeline has its own assistant": {
			spec: claim + inline("{name: a, workspaces: [{name: w}], pipelineRef: {name: pair}}, {name: b, taskRef: {name: small}}"),
			want: "cpu=4100m memory=200Mi pods=5",
		},
		"a Task that is missing": {
			spec: inline("{name: a, taskRef: {name: absent}}"), want: "cpu=0 memory=0 pods=1", doubt: "the Task of a was not found",
		},
		"a pipeline that calls itself": {spec: "pipelineRef: {name: loop}", want: "cpu=0 memory=0 pods=1", doubt: "past the limit"},
		"a TaskRun": {
			kind: "TaskRun", spec: "taskRef: {name: small}, computeResources: {limits: {memory: 1Gi}}", want: "cpu=0 memory=1Gi pods=1",
		},
		"a quantity that takes hours to parse": {spec: inline("{name: a, " + cpus("'1e-999999999'") + "}"), want: "cpu=0 memory=0 pods=1"},
	} {
		t.Run(name, func(t *testing.T) {
			stored["loop"] = "tasks: [{name: again, pipelineRef: {name: loop}}]"
			env := peak.Environment{Defaults: peak.ReadDefaults(map[string]string{"default-container-resource-requirements": tc.defaults})}
			env.LimitRange, _ = env.LimitRange.With(asJSON(t, "spec: {limits: [{type: Container, "+tc.limitRange+"}]}"))
			manifest := asJSON(t, fmt.Sprintf("apiVersion: tekton.dev/v1, kind: %s, spec: {%s}", cmp.Or(tc.kind, "PipelineRun"), tc.spec))
			outline := peak.Read(manifest, env, func(r *run.Run) ([]byte, definition.State) {
				if stored[r.Ref.Name] == "" {
					return nil, definition.Failed
				}
				return asJSON(t, "spec: {"+stored[r.Ref.Name]+"}"), definition.Known
			})
			got, doubts := concurrency.DescribeRequests(outline.Size(nil).Peak), strings.Join(outline.Doubts, "; ")
			if got != tc.want || !strings.Contains(doubts, tc.doubt) || (doubts == "") != (tc.doubt == "") {
				t.Errorf("got %s, with the doubts %q", got, doubts)
			}
		})
	}
}

func TestWorkIsBoundedWhateverATenantWrites(t *testing.T) {
	list := func(n int, format string) string {
		items := make([]string, n)
		for i := range items {
			items[i] = fmt.Sprintf(format, i)
		}
		return strings.Join(items, ",")
	}
	tasks, resources := list(500, `{"name": "t%d", "taskRef": {"name": "large"}}`), `{"requests": {`+list(3000, `"r%d": 1`)+`}}`
	for name, tc := range map[string]struct{ spec, task string }{
		"labels": {task: `{"metadata": {"labels": {` + list(10_000, `"l%d": ""`) + `}}, "spec": {"steps": [{}]}}`},
		"steps": {task: `{"spec": {"stepTemplate": {"computeResources": ` + resources + `}, "steps": [` + list(3000, `{"name": "s%d"}`) +
			`]}}`},
		"overrides": {spec: `"taskRunSpecs": [` + list(500, `{"pipelineTaskName": "t%[1]d", "computeResources": {"requests": {"r%[1]d": 1}}}`) +
			`],`},
	} {
		manifest := `{"apiVersion": "tekton.dev/v1", "kind": "PipelineRun", "spec": {` + tc.spec + `"pipelineSpec": {"tasks": [` + tasks + `]}}}`
		var size peak.Size
		allocations := testing.AllocsPerRun(1, func() {
			size = peak.Read([]byte(manifest), peak.Environment{}, func(*run.Run) ([]byte, definition.State) {
				return []byte(tc.task), definition.Known
			}).Size(nil)
		})
		if allocations > 1_000_000 || len(size.Peak) > 40 || size.Peak[peak.Pods].String() != "500" {
			t.Errorf("%s: %.0f allocations, %d resources, and %s pods", name, allocations, len(size.Peak), size.Peak[peak.Pods])
		}
	}
}
