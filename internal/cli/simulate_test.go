package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// pastRun arrives in some minute, and takes ten.
func pastRun(name string, minute int, more string) string {
	return fmt.Sprintf(`---
{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: %s, namespace: ci, uid: %[1]s, creationTimestamp: "2027-01-04T10:%02d:00Z"},
 status: {startTime: "2027-01-04T11:00:00Z", completionTime: "2027-01-04T11:10:00Z", conditions: [{type: Succeeded, status: "True"}],
 pipelineSpec: {%s}}}
`, name, minute, more)
}

func TestSimulate(t *testing.T) {
	const tasks = "tasks: [{name: build, taskRef: {resolver: git}}, {name: push, runAfter: [build], taskSpec: {}}]"
	taskOf := func(name string) string {
		return `---
{apiVersion: tekton.dev/v1beta1, kind: TaskRun, metadata: {name: ` + name +
			`-build, namespace: ci, labels: {tekton.dev/pipelineTask: build},
 ownerReferences: [{apiVersion: tekton.dev/v1, kind: PipelineRun, name: ` + name + `, uid: ` + name + `, controller: true}]},
 status: {completionTime: "2027-01-04T11:04:00Z", taskSpec: {steps: [{resources: {requests: {cpu: 3}}}]}}}
`
	}
	three, plot := pastRun("a", 0, tasks)+pastRun("b", 1, tasks)+pastRun("c", 2, tasks), filepath.Join(t.TempDir(), "plot.svg")
	const queue, byPeak = "strategy: Queue, mode: Audit", "strategy: Queue, capacity: {cpu: 4}, requests: peak"
	for name, tc := range map[string]struct {
		spec, history, args string
		code                int
		says                []string
	}{
		"waits": {queue, three, "", 0, []string{
			"3 runs", "median wait 9m0s", "worst wait 18m0s", "runs: peak, mean 1, 1", "takes as long",
		}},
		"a run twice":   {queue, three + three, "-o json", 0, []string{`"runs": 3`, `"worstWaitSeconds": 1080`}},
		"since":         {queue, three, "--since 90s", 0, []string{"2 runs"}},
		"cancels":       {"strategy: Cancel", three, "", 0, []string{"cancelled 2", "saved 18m0s", "ci/a", "cancelled: Superseded"}},
		"side by side":  {queue, three, "--vary limit=1,2,3 --plot " + plot, 0, []string{"limit 1 2 3", "worst wait 18m0s 8m0s 0s"}},
		"a varied peak": {byPeak, three + taskOf("a") + taskOf("b") + taskOf("c"), "--vary cpu=4,6", 0, []string{"worst wait 6m0s 2m0s"}},
		"no size":       {byPeak, three, "--plot " + plot, 0, []string{"3 runs (such as ci/a) played without the size of some task"}},
		"an unfinished run": {
			queue, three + strings.Replace(pastRun("d", 3, ""), "True", "Unknown", 1), "", 0, []string{"1 run (such as ci/d) left out"},
		},
		"a pruned Pipeline": {
			queue, strings.NewReplacer("pipelineSpec: {}", "", "status: {start",
				"spec: {pipelineRef: {name: p}}, status: {start").Replace(pastRun("a", 0, "")),
			"", 0,
			[]string{"has been pruned"},
		},
		"a misspelt kind": {
			queue, three + strings.Replace(pastRun("d", 3, ""), "PipelineRun", "pipelinerun", 1), "", 0, []string{"1 object of other kinds"},
		},
		"an empty history":      {queue, "", "", 2, []string{"the history has no run"}},
		"an empty list":         {queue, `{"apiVersion": "v1", "kind": "List", "items": []}`, "", 2, []string{"the history has no run"}},
		"another namespace":     {queue, three, "-n other", 2, []string{"no control selects them"}},
		"a broken history":      {queue, "kind: [", "", 2, []string{"invalid YAML"}},
		"a bad control":         {"strategy: Queue, limt: 1", three, "", 2, []string{"limt"}},
		"a bad value":           {queue, three, "--vary limit=1,0", 2, []string{"spec.limit"}},
		"a capacity that isn't": {queue, three, "--vary gpu=1,2", 2, []string{`no control fits "gpu"`}},
		"a bad plot":            {queue, three, "--plot x.gif", 2, []string{"must end in"}},
	} {
		t.Run(name, func(t *testing.T) {
			control := filepath.Join(t.TempDir(), "control.yaml")
			written := "{apiVersion: tekton.dev/v1alpha1, kind: ConcurrencyControl, metadata: {name: c}, spec: {" + tc.spec + "}}"
			if err := os.WriteFile(control, []byte(written), 0o600); err != nil {
				t.Fatal(err)
			}
			got := execute(t, "usher", tc.history, append([]string{"simulate", "-f", control, "--history", "-"}, strings.Fields(tc.args)...)...)
			output := strings.Join(strings.Fields(got.stdout+got.stderr), " ")
			for _, part := range tc.says {
				if got.code != tc.code || !strings.Contains(output, part) {
					t.Fatalf("exit %d, without %q:\n%s%s", got.code, part, got.stdout, got.stderr)
				}
			}
			if drawn, _ := os.ReadFile(plot); strings.Contains(tc.args, plot) && !strings.Contains(string(drawn), "</svg>") {
				t.Errorf("the plot is %.100s", drawn)
			}
			_ = os.Remove(plot)
		})
	}
}

func TestExplainShowsThePeakAndWarnsOfAnUnusedCapacity(t *testing.T) {
	const input = `
{apiVersion: tekton.dev/v1alpha1, kind: ConcurrencyControl, metadata: {name: c},
 spec: {strategy: Queue, capacity: {cpu: 4}, requests: peak}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, defaultRequest: {cpu: 1}}]}}
---
{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: r}, spec: {pipelineSpec: {tasks: [
  {name: a, taskSpec: {steps: [{}]}}, {name: b, taskSpec: {steps: [{}]}}, {name: c, runAfter: [a, b], taskRef: {resolver: git}}]}}}`
	got := explainInput(t, "---"+input)
	for _, part := range []string{"Peak     cpu 2: a, b", "requests cpu=2", "the Task of c has not been fetched"} {
		if !strings.Contains(got.stdout, part) {
			t.Errorf("no %q in %s%s", part, got.stdout, got.stderr)
		}
	}
	got = explainInput(t, "---"+strings.Replace(input, ", requests: peak", "", 1), "--strict")
	if got.code != 1 || !strings.Contains(got.stdout, `set "requests: peak"`) {
		t.Errorf("without the rule: exit %d, %s", got.code, got.stdout)
	}
	const twice = `requests: "params.p.transformMapEntry(i, p, {p: 1})"`
	got = explainInput(t, "---"+strings.NewReplacer("requests: peak", twice, "spec: {pipelineSpec: {",
		"spec: {params: [{name: p, value: [x, x]}], pipelineRef: {name: absent}, unused: {").Replace(input), "--strict")
	if got.code != 1 || !strings.Contains(got.stdout, "Warning  the rule requests") {
		t.Errorf("with a rule that fails: exit %d, %s", got.code, got.stdout)
	}
}
