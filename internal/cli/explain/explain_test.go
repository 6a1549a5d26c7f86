package explain_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/internal/cli/explain"
	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube/kubetest"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/tekton"
)

const (
	build    = "{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: build}, spec: {pipelineRef: {name: build}}}"
	pipeline = "{apiVersion: tekton.dev/v1, kind: Pipeline, metadata: {namespace: ci, name: build, labels: {app: shop}}}"
	lock     = "{apiVersion: tekton.dev/v1alpha1, kind: ConcurrencyControl, metadata: {namespace: ci, name: lock}, " +
		"spec: {selector: {matchLabels: {app: shop}}, strategy: Queue}}"
)

func explainRun(t *testing.T, options explain.Options, manifests ...string) explain.Run {
	t.Helper()
	objects, err := new(manifest.Reader).Read("input", strings.NewReader("---\n"+strings.Join(manifests, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	options.Chart = cmp.Or(options.Chart, config.Assumed())
	options.Namespace, options.Now = runtest.Namespace, runtest.At(0)
	report, err := explain.Explain(t.Context(), objects, options)
	if err != nil || len(report.Runs) != 1 {
		t.Fatalf("got %+v, %v", report, err)
	}
	return report.Runs[0]
}

func TestWhetherARunIsHeld(t *testing.T) {
	for name, tc := range map[string]struct {
		files, cluster []string
		scope          config.Scope
		want           bool
	}{
		"by its Pipeline's label":   {files: []string{pipeline, lock}, want: true},
		"not without that Pipeline": {files: []string{lock}},
		"not by a control that would be refused": {
			files: []string{pipeline, strings.Replace(lock, "Queue", "Queue, queue: {timeout: 500us}", 1)},
		},
		"not where the chart's rule is off": {
			files: []string{pipeline, lock}, scope: config.Scope{PipelineRuns: config.Rule{Disabled: true}},
		},
		"by what the cluster has": {cluster: []string{pipeline, lock}, want: true},
		"not by a control that the files replace": {
			cluster: []string{pipeline, lock}, files: []string{strings.Replace(lock, "Queue", "Queue, mode: Audit", 1)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			options := explain.Options{Chart: config.Assumed()}
			options.Chart.Scope = tc.scope
			if tc.cluster != nil {
				server := kubetest.Start(t)
				server.Store(tc.cluster...)
				options.Cluster = server.Client
			}
			got := explainRun(t, options, append(tc.files, build)...)
			mutated, err := run.Read(got.Mutated)
			if err != nil || got.Held != tc.want || mutated.Held() != tc.want {
				t.Errorf("held is %t, and the run would be %s (%v)", got.Held, got.Mutated, err)
			}
		})
	}
}

func TestTenantIsToldThatClusterControlsAreLeftOut(t *testing.T) {
	server := kubetest.Start(t)
	server.Store(pipeline, lock)
	server.Fail("clusterconcurrencycontrols", http.StatusForbidden)
	got := explainRun(t, explain.Options{Cluster: server.Client}, build)
	if !got.Held || !strings.Contains(strings.Join(got.Notes, "\n"), "may not list cluster controls") {
		t.Errorf("got %+v", got)
	}
}

func TestTasksThatShareAClaimAndSelectDifferentNodes(t *testing.T) {
	const (
		arm      = "{nodeSelector: {arch: arm64}}"
		amd      = "{nodeSelector: {arch: amd64}}"
		affinity = "{affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " +
			"[{matchExpressions: [{key: arch, operator: In, values: [s390x, amd64]}]}]}}}}"
	)
	each := func(a, b string) string {
		return "taskRunSpecs: [{pipelineTaskName: a, podTemplate: " + a + "}, {pipelineTaskName: b, podTemplate: " + b + "}]"
	}
	for name, tc := range map[string]struct {
		settings, claimOfB string
		mode               tekton.Coschedule
		want               bool
	}{
		"by selectors":      {settings: each(arm, amd), want: true},
		"by an affinity":    {settings: each(arm, affinity), want: true},
		"against the run's": {settings: "taskRunTemplate: {podTemplate: " + arm + "}, " + each("{}", amd), want: true},
		"in v1beta1": {
			settings: "podTemplate: " + arm + ", taskRunSpecs: [{pipelineTaskName: b, taskPodTemplate: " + amd + "}]", want: true,
		},
		"one node can suit both":    {settings: each(amd, affinity)},
		"each has its own claim":    {settings: each(arm, amd), claimOfB: "other"},
		"but one assistant":         {settings: each(arm, amd), claimOfB: "other", mode: tekton.CoschedulePipelineRuns, want: true},
		"one of them has opted out": {settings: each(arm, amd+", metadata: {annotations: {usher.tekton.dev/affinity: none}}")},
	} {
		options := explain.Options{Tekton: tekton.Settings{Coschedule: cmp.Or(tc.mode, tekton.CoscheduleWorkspaces)}}
		warnings := explainRun(t, options, `{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: r}, spec: {`+tc.settings+`,
			workspaces: [{name: x, persistentVolumeClaim: {claimName: c}},
				{name: z, persistentVolumeClaim: {claimName: `+cmp.Or(tc.claimOfB, "c")+`}}],
			pipelineSpec: {tasks: [{name: a, taskRef: {name: t}, workspaces: [{name: x}]},
				{name: b, taskRef: {name: t}, workspaces: [{name: z}]}]}}}`).Warnings
		if got := strings.Contains(strings.Join(warnings, "\n"), "tasks a and b share"); got != tc.want {
			t.Errorf("%s: got %q", name, warnings)
		}
	}
}

func TestChartsModesCount(t *testing.T) {
	const sharesAClaim = `{apiVersion: tekton.dev/v1, kind: PipelineRun,
		metadata: {name: r, labels: {app: shop}, annotations: {usher.tekton.dev/pvc-cleanup: Soon}},
		spec: {workspaces: [{name: a, persistentVolumeClaim: {claimName: c}}, {name: b, persistentVolumeClaim: {claimName: c}}],
			pipelineSpec: {tasks: [{name: t, taskRef: {name: t}, workspaces: [{name: a}]}]}}}`
	for flag, want := range map[string]string{
		"--volumes=Enforce":      "held, Enforce, 1 refusals, 0 warnings",
		"--volumes=Audit":        "held, Enforce, 0 refusals, 1 warnings",
		"--volumes=Disabled":     "held, Enforce, 0 refusals, 0 warnings",
		"--affinity=Audit":       "held, Enforce, 1 refusals, 1 warnings",
		"--concurrency=Audit":    "starts, Audit, 1 refusals, 0 warnings",
		"--concurrency=Disabled": "starts, no group, 1 refusals, 0 warnings",
		`--scope={"pipelineRuns":{"namespaceSelector":{"matchLabels":{"a":"b"}}}}`: "starts, no group, 0 refusals, 0 warnings",
	} {
		chart, err := config.FromArgs([]string{flag})
		if err != nil {
			t.Fatal(err)
		}
		r := explainRun(t, explain.Options{Chart: chart, Tekton: tekton.Settings{Coschedule: tekton.CoscheduleWorkspaces}}, lock, sharesAClaim)
		mode := "no group"
		if len(r.Groups) > 0 {
			mode = string(r.Groups[0].Mode)
		}
		got := fmt.Sprintf("%s, %s, %d refusals, %d warnings",
			map[bool]string{true: "held", false: "starts"}[r.Held], mode, len(r.Refusals), len(r.Warnings))
		if got != want {
			t.Errorf("with %s: got %s; want %s", flag, got, want)
		}
	}
}
