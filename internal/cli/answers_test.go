package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestExplainSaysWhatWouldOtherwisePassInSilence(t *testing.T) {
	control := func(metadata, spec string) string {
		return "apiVersion: tekton.dev/v1alpha1\nkind: ConcurrencyControl\nmetadata: {name: c, " + metadata + "}\nspec: {" + spec + "}\n"
	}
	onEvents := func(values string) string {
		return control("", "selector: {matchExpressions: [{key: pipelinesascode.tekton.dev/event-type, operator: In, values: ["+values+"]}]}")
	}
	const run = "---\napiVersion: tekton.dev/v1\nkind: PipelineRun\nmetadata:\n  name: r\nspec:\n  pipelineSpec: {}\n"
	empty := filepath.Join(t.TempDir(), "empty.yaml")
	if err := os.WriteFile(empty, []byte("# nothing\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		input, file string
		code        int
		says        string
	}{
		"GitHub's word alone": {input: onEvents("pull_request"), code: 1, says: "on GitLab that is Merge_Request"},
		"both forges' words":  {input: onEvents("pull_request, Merge_Request"), says: "0 warnings"},
		"a word of neither":   {input: onEvents("merge_request"), code: 1, says: "no forge has the event-type merge_request"},
		"a control in Audit":  {input: control("", "strategy: Queue, mode: Audit, queue: {waitForQuota: true}") + run, says: "would also wait"},
		"an empty file":       {input: run, file: empty, code: 1, says: "empty.yaml is empty"},
		"another namespace":   {input: control("namespace: ci", "") + run, code: 1, says: "every control in the files is left out"},
		"a tab":               {input: strings.Replace(run, "  name", "\tname", 1), code: 2, says: ":5: invalid YAML: this line has a tab"},
		"no-break indentation": {
			input: strings.Replace(run, "  name", "\u00a0\u00a0name", 1), code: 2, says: ":5: invalid YAML: this line has a no-break",
		},
		"one after a colon": {
			input: strings.Replace(run, "kind: ", "kind:\u00a0", 1), code: 2, says: ":3: invalid YAML: this line has a no-break",
		},
		"either in a long text": {input: run + "  text: |\n    a\n    \tb\n    \u00a0c\n", says: "1 run"},
	} {
		args := []string{"--strict"}
		if tc.file != "" {
			args = append(args, "-f", tc.file)
		}
		if got := explainInput(t, tc.input, args...); got.code != tc.code || !strings.Contains(got.stdout+got.stderr, tc.says) {
			t.Errorf("%s: exit %d: %s%s", name, got.code, got.stdout, got.stderr)
		}
	}
}

func TestVersionFlag(t *testing.T) {
	if flag, command := execute(t, "usher", "", "--version"), execute(t, "usher", "", "version"); flag != command || flag.code != 0 {
		t.Errorf("the flag gives %+v, and the command %+v", flag, command)
	}
}
