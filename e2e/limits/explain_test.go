// Package limits_test gives the command line the costliest files that its limits allow, and some past them. It needs no cluster.
package limits_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/tekton-usher/usher/e2e/harness"
)

const (
	program = "../../.sandbox/bin/usher"
	// runHead lacks the spec's members and the closing braces.
	runHead = `{"apiVersion":"tekton.dev/v1","kind":"PipelineRun","metadata":{"name":"r"},"spec":{`
)

// numbered joins n copies of format, each with its number.
func numbered(n int, format, separator string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, separator)
}

// filled repeats s up to just under the limit on input.
func filled(s string) string { return strings.Repeat(s, 63<<20/len(s)) }

func empties(n int) string { return "[" + strings.Repeat("{},", n-1) + "{}]" }

var (
	pacHead = strings.Replace(runHead, `"name":"r"`, `"name":"r","annotations":{"pipelinesascode.tekton.dev/on-event":"[push, pull_request]",`+
		`"pipelinesascode.tekton.dev/on-target-branch":"`+strings.Repeat("b", 255)+`"}`, 1)
	control = `{"apiVersion":"tekton.dev/v1alpha1","kind":"ConcurrencyControl","metadata":{"name":"c%d"},` +
		`"spec":{"selector":{"matchLabels":{"k":"v"}}}}`
	pipeline = `{"apiVersion":"tekton.dev/v1","kind":"Pipeline","metadata":{"name":"p"},"spec":{"tasks":[%s]}}`
	ordinary = "apiVersion: tekton.dev/v1\nkind: PipelineRun\nmetadata:\n  name: r\nspec:\n  pipelineSpec:\n    tasks:\n" +
		strings.Repeat("    - name: t\n      taskSpec:\n        steps:\n        - image: busybox\n          script: "+strings.Repeat("echo ",
			150)+"\n", 25)
)

var inputs = map[string]struct {
	make func() string
	code int
}{
	"ordinary runs up to the limit": {func() string { return filled(ordinary + "---\n") }, 0},
	"empty documents":               {func() string { return filled("---\n") }, 2},
	"tiny JSON values":              {func() string { return filled("{}") }, 2},
	"a List of numbers":             {func() string { return `{"apiVersion":"v1","kind":"List","items":[` + filled("0,") + "0]}" }, 2},
	"nested Lists":                  {func() string { return nestedLists(filled("x")) }, 0},
	"one long flow sequence":        {func() string { return "[" + filled("a,") + "]" }, 2},
	"the most YAML nodes":           {func() string { return "a: &a x\nb: *a\nc: {" + numbered(999_000, "k%d", ",") + "}" }, 2},
	"the most YAML mappings":        {func() string { return "a: [" + strings.Repeat("{a},", 499_000) + "]" }, 2},
	"aliases of a long string": {func() string {
		return "s: &s " + strings.Repeat("x", 1<<20) + "\nl: [" + strings.Repeat("*s,", 9000) + "]"
	}, 2},
	"text that JSON must escape": {func() string {
		const filler = "apiVersion: v1\nkind: Filler\ns: %s\n---\n"
		return strings.Repeat(fmt.Sprintf(filler, strings.Repeat("x", 19<<20)), 2) + "m: {" +
			numbered(999_000, "k%d", ",") + "}\ns: " + strings.Repeat("<", 16<<20)
	}, 2},
	"aliases of such text": {func() string {
		return "s: &s " + strings.Repeat("<", 1<<20) + "\nl: [" + strings.Repeat("*s,", 22) + "]"
	}, 2},
	"deep nesting": {func() string {
		return runHead + `"x":` + strings.Repeat("[", 9000) + strings.Repeat("]", 9000) + "}}"
	}, 2},
	"many runs of empty tasks": {func() string {
		return filled(runHead + `"pipelineSpec":{"tasks":` + empties(190_000) + "}}}")
	}, 2},
	"many runs of empty parameters": {func() string { return filled(runHead + `"params":` + empties(10_000) + "}}") }, 2},
	"the most runs":                 {func() string { return strings.Repeat(runHead+"}}", 99_000) }, 0},
	"runs times controls": {func() string {
		return numbered(20_000, control, "") + strings.Repeat(runHead+"}}", 20_000)
	}, 0},
	"runs with unknown labels times controls": {func() string {
		return numbered(20_000, control, "") + strings.Repeat(pacHead+"}}", 20_000)
	}, 2},
	"a large Pipeline, inlined into many runs": {func() string {
		return fmt.Sprintf(pipeline, `{"name":"t","taskSpec":{"description":"`+strings.Repeat("x", 2<<20)+`"}}`) +
			strings.Repeat(pacHead+`"pipelineRef":{"name":"p"}}}`, 20_000)
	}, 2},
	"a large Task, inlined into many tasks": {func() string {
		return `{"apiVersion":"tekton.dev/v1","kind":"Task","metadata":{"name":"t"},"spec":{"description":"` +
			strings.Repeat("x", 2<<20) + `"}}` +
			pacHead + `"pipelineSpec":{"tasks":[` + numbered(20_000, `{"name":"t%d","taskRef":{"name":"t"}}`, ",") + "]}}}"
	}, 2},
	"a branch in many placeholders": {func() string {
		return pacHead + `"x":"` + strings.Repeat("{{target_branch}}", 170_000) + `"}}`
	}, 2},
	"many unquoted placeholders": {func() string { return "a: {{ a }}\nb: " + strings.Repeat("{{ab}}", 400_000) }, 2},
	"tasks times controls for tasks": {func() string {
		return strings.ReplaceAll(numbered(5000, control, ""), `"spec":{`, `"spec":{"runKind":"TaskRun","strategy":"Queue",`) +
			runHead + `"pipelineSpec":{"tasks":[` + numbered(20_000, `{"name":"t%d","taskRef":{}}`, ",") + "]}}}"
	}, 2},
	"runs times tasks": {func() string {
		return fmt.Sprintf(pipeline, numbered(20_000, `{"name":"t%d","taskRef":{}}`, ",")) +
			strings.Repeat(runHead+`"pipelineRef":{"name":"p"}}}`, 20_000)
	}, 2},
	"tasks times workspaces": {func() string {
		return runHead + `"workspaces":[` + numbered(10_000, `{"name":"w%d","volumeClaimTemplate":{}}`, ",") + `],"pipelineSpec":{"tasks":[` +
			numbered(10_000, `{"taskRef":{},"workspaces":[{"name":"w%d"}]}`, ",") + "]}}}"
	}, 0},
	"a long label in every miss": {func() string {
		labelled := strings.Replace(runHead, `"name":"r"`, `"name":"r","labels":{"k":"`+strings.Repeat("\u0085", 1<<20)+`"}`, 1)
		return numbered(5000, control, "") + labelled + "}}"
	}, 2},
	"parameters that multiply": {func() string {
		return runHead + `"params":[{"name":"p","value":"` + strings.Repeat("x", 1<<20) +
			`"}],"workspaces":[{"persistentVolumeClaim":{"claimName":"` + strings.Repeat("$(params.p)", 100_000) + `"}}]}}`
	}, 1},
}

func nestedLists(text string) string {
	const list = `{"apiVersion":"v1","kind":"List","items":[`
	return strings.Repeat(list, 8) + `{"apiVersion":"v1","kind":"ConfigMap","data":{"k":"` + text + `"}}` + strings.Repeat("]}", 8)
}

func TestExplainAnswersOrRefusesWithinAGibibyte(t *testing.T) {
	for name, input := range inputs {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "input")
			Must(t, os.WriteFile(file, []byte(input.make()), 0o600))
			formats := []string{"json"}
			if input.code != 2 {
				formats = append(formats, "yaml")
			}
			for _, format := range formats {
				var stderr strings.Builder
				explain := exec.CommandContext(t.Context(), program, "explain", "-f", file, "-o", format)
				explain.Stdout, explain.Stderr = io.Discard, &stderr
				start := time.Now()
				if err := explain.Run(); explain.ProcessState == nil {
					t.Fatal(err)
				}
				peak := explain.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10 //nolint:forcetypeassert // So it is on Linux.
				t.Logf("-o %s: %d MiB, %s: %.150s",
					format, peak, time.Since(start).Round(100*time.Millisecond), strings.TrimPrefix(stderr.String(), "error: "+file))
				Same(t, "the exit code", explain.ProcessState.ExitCode(), input.code)
				Same(t, "whether there is a Go trace", strings.Contains(stderr.String(), "goroutine "), false)
				Same(t, "whether the peak is within 1 GiB", peak < 1<<10, true)
			}
		})
	}
}
