package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/tekton-usher/usher/e2e/cases"
	"github.com/tekton-usher/usher/internal/cli"
	"github.com/tekton-usher/usher/internal/cli/explain"
)

type result struct {
	stdout, stderr string
	code           int
}

func execute(tb testing.TB, program, stdin string, args ...string) result {
	tb.Helper()
	var stdout, stderr strings.Builder
	root := cli.NewRoot(program, nil)
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	code := cli.Execute(tb.Context(), root)
	return result{stdout.String(), stderr.String(), code}
}

func explainInput(tb testing.TB, input string, args ...string) result {
	tb.Helper()
	return execute(tb, "usher", input, append([]string{"explain", "-f", "-"}, args...)...)
}

// sharedQueue is a control with rules, and a release with one parameter, given as {name: value}.
func sharedQueue(param string) string {
	name, value, _ := strings.Cut(strings.Trim(param, "{}"), ": ")
	return `
apiVersion: tekton.dev/v1alpha1
kind: ConcurrencyControl
metadata: {name: builders}
spec:
  strategy: Queue
  capacity: {linux/s390x: 4, linux/ppc64le: 0}
  requests: "params.platforms.transformMapEntry(i, p, {p: 1})"
  queue: {order: Priority, priority: "labels.kind == 'release' ? 1000 : 0", fairShare: {}}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {name: build, labels: {kind: release}}
spec: {pipelineSpec: {}, params: [{name: ` + name + ", value: " + value + "}]}\n"
}

func TestExplain(t *testing.T) {
	twoClaims := strings.Replace(cases.SharedClaim, "layers, persistentVolumeClaim: {claimName: scratch}",
		"layers, persistentVolumeClaim: {claimName: other}", 1)
	unlabelled := strings.ReplaceAll(cases.SupersededRun, `labels: {tekton.dev/pr-number: "17"}`, "")
	cleanup := func(value string) string {
		return strings.Replace(cases.TemplateClaims, "annotations: {", "annotations: {usher.tekton.dev/pvc-cleanup: "+value+", ", 1)
	}
	for name, tc := range map[string]struct {
		input string
		args  []string
		code  int
		says  string
	}{
		"the group and why": {input: cases.SupersededRun, says: "which selects tekton.dev/pipeline=lint: group tekton.dev/pr-number=17"},
		"a miss and its label": {
			input: cases.SupersededRun + "---\n" + cases.FlakyOrigin,
			says:  "it needs tekton.dev/pipeline=lint, and the run has tekton.dev/pipeline=remote-task",
		},
		"a task's assistant": {
			input: cases.SharedClaim, args: []string{"--strict"}, says: "publish: the assistant of workspace layers; without usher",
		},
		"two claims":             {input: twoClaims, says: "task compile will fail: it binds 2 claims"},
		"which --strict refuses": {input: twoClaims, args: []string{"--strict"}, code: 1},
		"but not in another mode": {
			input: twoClaims, args: []string{"--strict", "--coschedule", "pipelineruns"}, says: "the run's only assistant",
		},
		"requests, priority and share": {
			input: sharedQueue("{platforms: [linux/s390x]}"), says: "requests linux/s390x=1, priority 1000, share default; if it is blocked",
		},
		"a rule that fails for the run": {
			input: sharedQueue("{platforms: linux/s390x}"), args: []string{"--strict"}, code: 1, says: "asks for nothing",
		},
		"a run that needs a resource of 0": {
			input: sharedQueue("{platforms: [linux/ppc64le]}"), says: "will hold this run until its capacity is raised",
		},
		"a capacity with a huge exponent": {
			input: strings.Replace(sharedQueue("{platforms: []}"), "s390x: 4", "s390x: '1e-999999999'", 1), code: 1, says: "must be a quantity",
		},
		"a missing key":      {input: unlabelled, says: "groups by label tekton.dev/pr-number, which this run lacks"},
		"a claim's fate":     {input: cleanup("OnSuccess"), says: "input (template): deleted when the run succeeds"},
		"a misspelt cleanup": {input: cleanup("sometimes"), code: 1, says: "must be OnCompletion"},
		"a bad control": {
			input: strings.Replace(cases.SupersededRun, "strategy: GracefullyCancel", "limit: 3", 1), code: 1, says: "spec.strategy: Required",
		},
		"a number for a label": {
			input: strings.Replace(cases.SupersededRun, `"17"`, "17", 1), code: 2,
			says: "<stdin>:28: metadata.labels.tekton.dev/pr-number must be a string",
		},
		"a Pipeline's cleanup": {input: "---\n{apiVersion: tekton.dev/v1, kind: Pipeline, metadata: {name: p, annotations: " +
			"{usher.tekton.dev/pvc-cleanup: OnSuccess}}}\n---\n" +
			"{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: r}, spec: {pipelineRef: {name: p}, workspaces: [{name: w, " +
			"volumeClaimTemplate: {}}]}}", says: "deleted when the run succeeds"},
		"parameters that multiply": {
			input: "{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: r}, spec: {params: [{name: p, " +
				"value: " + strings.Repeat("x", 1000) + "}], " +
				"workspaces: [{persistentVolumeClaim: {claimName: '" + strings.Repeat("$(params.p)", 1000) + "'}}]}}", code: 1,
			says: "more than the limit of 256 KiB",
		},
		"deep nesting": {
			input: "{apiVersion: tekton.dev/v1, kind: Task, spec: " + strings.Repeat("[", 200) + strings.Repeat("]", 200) + "}", code: 2,
			says: "deeper than the limit of 100",
		},
		"no object at all": {input: "# nothing", code: 2, says: "<stdin>: there is no object"},
		"a control with no spec": {
			input: "{apiVersion: tekton.dev/v1alpha1, kind: ConcurrencyControl, metadata: {name: a}}", code: 1, says: "spec: Required",
		},
		"a control's bad name": {
			input: strings.Replace(cases.SupersededRun, "{name: lint}", "{name: My_Lint}", 1), code: 1, says: "metadata.name: Invalid",
		},
		"a control's wrong version": {
			input: strings.Replace(cases.SupersededRun, "v1alpha1", "v1", 1), code: 1, says: "apiVersion: Unsupported",
		},
		"a control's wrong type": {
			input: strings.Replace(cases.SupersededRun, "strategy: GracefullyCancel", "limit: '2'", 1), code: 2,
			says: "<stdin>:11: spec.limit must be a number",
		},
		"a control's bad duration": {
			input: strings.Replace(cases.SupersededRun, "strategy: GracefullyCancel", "handoverTimeout: 1d", 1), code: 2,
			says: "<stdin>:11: spec.handoverTimeout is invalid",
		},
		"a misspelt kind": {
			input: strings.Replace(cases.Queue, "kind: PipelineRun", "kind: Pipelinerun", 1),
			args:  []string{"--strict"}, code: 1, says: `no kind "Pipelinerun"`,
		},
		"the mutated objects": {input: cases.SupersededRun, args: []string{"-o", "yaml"}, says: "  status: PipelineRunPending\n---\n"},
		"an unknown format":   {args: []string{"-o", "wide"}, code: 2, says: "must be one of text, json, yaml"},
		"a namespace that's ignored": {
			input: cases.Queue + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {usher.tekton.dev/ignore: 'true'}}}",
			says:  "leaves this run alone",
		},
	} {
		if got := explainInput(t, tc.input, tc.args...); got.code != tc.code || !strings.Contains(got.stdout+got.stderr, tc.says) {
			t.Errorf("%s: want exit code %d and %q; got %+v", name, tc.code, tc.says, got)
		}
	}
}

func hostile(s string) string {
	return fmt.Sprintf("%s---\n{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: %[2]s, labels: {tekton.dev/pr-number: "+
		"%[2]s}}, spec: {pipelineRef: {name: lint}}}", cases.SupersededRun, s)
}

func FuzzExplain(f *testing.F) {
	for _, seed := range []string{
		cases.SharedClaim, cases.TemplateClaims, cases.Queue, sharedQueue("{platforms: [a]}"), hostile(`"\e[2J\x9b\u202e\r\x7f\U000E0041"`),
		hostile(`"\ufffe"`), `{"kind":"List","apiVersion":"v1","items":[null]}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		for _, format := range []string{"text", "json", "yaml"} {
			got := explainInput(t, input, "-o", format)
			if i := strings.IndexFunc(got.stdout+got.stderr,
				func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }); i >= 0 {
				t.Fatalf("%s has a control character at %d: %q", format, i, got.stdout+got.stderr)
			}
			if got.code == 2 && (!strings.HasPrefix(got.stderr, "error: <stdin>") || strings.Count(got.stderr, "\n") != 1 || got.stdout != "") {
				t.Fatalf("%s: the error is not one line that names the input: %+v", format, got)
			}
			if format == "json" && got.code != 2 && json.Unmarshal([]byte(got.stdout), new(explain.Report)) != nil {
				t.Fatalf("not a report: %s", got.stdout)
			}
		}
	})
}

func TestClusterTroubleIsOneClearLine(t *testing.T) {
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer refusing.Close()
	gone := httptest.NewServer(nil)
	gone.Close()
	for server, want := range map[string]string{
		gone.URL: "error: cannot reach the cluster at 127.0.0.1", refusing.URL: "error: the cluster does not accept your credentials",
	} {
		kubeconfig := filepath.Join(t.TempDir(), "config")
		content := "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '" + server +
			"'}}]}"
		if err := os.WriteFile(kubeconfig, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, args := range []string{"queue", "queue a", "release a", "cancel --waiting a", "doctor", "explain -f - --cluster"} {
			got := execute(t, "usher", cases.Queue, append(strings.Fields(args), "--kubeconfig", kubeconfig)...)
			if got.code != 2 || got.stdout != "" || !strings.HasPrefix(got.stderr, want) || strings.Count(got.stderr, "\n") != 1 {
				t.Errorf("%s: got %+v", args, got)
			}
		}
	}
}

func TestHelpSpeaksAsThePlugin(t *testing.T) {
	for program, name := range map[string]string{"/bin/kubectl-usher": "kubectl usher", "tkn-usher": "tkn usher"} {
		if help := execute(t, program, "", "queue", "--help").stdout; !strings.Contains(help, "  "+name+" queue [RUN]") ||
			!strings.Contains(help, "  "+name+" queue -A --watch") {
			t.Errorf("%s:\n%s", program, help)
		}
	}
}
