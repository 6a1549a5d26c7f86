package definition_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tekton-usher/usher/internal/definition"
)

func fetched(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestFileIsReadAsTheStoredObjectIs(t *testing.T) {
	stored, err := definition.Read([]byte(`{"metadata":{"name":"deploy","labels":{"app":"shop"},"annotations":{"a":"b"}},` +
		`"spec":{"params":[{"name":"env","default":"prod"},{"name":"n","default":"3"},{"name":"l","default":["x"]},{"name":"required"}]}}`))
	if err != nil || len(stored.Defaults) != 3 {
		t.Fatalf("got %+v, %v", stored, err)
	}
	const file = "metadata:\n  name: deploy\n  labels: {app: shop}\n  annotations: {a: b}\nspec:\n  params:\n" +
		"  - {name: env, default: prod}\n  - {name: 'n', default: 3}\n  - {name: l, default: [x]}\n  - name: required\n"
	for name, text := range map[string]string{
		"as it is": file, "with a comment and a marker": "# The deploy.\n---\n" + file, "from Windows": strings.ReplaceAll(file, "\n", "\r\n"),
		"with a byte order mark": "\ufeff" + file, "with a second document": file + "---\nmetadata: {name: other}\n",
	} {
		got, err := definition.ReadFetched(fetched(text))
		if diff := cmp.Diff(stored, got, cmpopts.IgnoreUnexported(definition.Definition{})); err != nil || diff != "" {
			t.Errorf("%s (%v; -stored +fetched):\n%s", name, err, diff)
		}
	}
}

func TestFetchedFileIsReadWithinLimits(t *testing.T) {
	aliased := "metadata: {name: p}\ns: &s " + strings.Repeat("x", 100<<10) + "\nl: [" + strings.Repeat("*s,", 2000) + "]"
	if _, err := definition.ReadFetched(fetched(aliased)); err == nil || !strings.Contains(err.Error(), "after its aliases") {
		t.Errorf("got %v; want it past the limit", err)
	}
}

func TestRevisionChangesOnlyWithWhatControlsRead(t *testing.T) {
	revision := func(label, task string) string {
		d, err := definition.ReadWithTasks(fmt.Appendf(nil, `{"metadata":{"labels":{"a":%q}},"spec":{"tasks":[{"name":%q}]}}`, label, task))
		if err != nil {
			t.Fatal(err)
		}
		return d.Revision
	}
	if revision("x", "a") != revision("x", "b") || revision("x", "a") == revision("y", "a") {
		t.Error("want another revision for another label, and not for another task")
	}
}

func TestWhichTasksMakeTaskRuns(t *testing.T) {
	for task, want := range map[string]bool{
		`"taskRef":{"name":"build"}`: true, `"taskRef":{"name":"build","apiVersion":"tekton.dev/v1"}`: true, `"taskSpec":{}`: true,
		`"taskRef":{"apiVersion":"example.com/v1","kind":"Wait"}`: false, `"taskSpec":{"apiVersion":"example.com/v1","kind":"Wait"}`: false,
		`"pipelineRef":{"name":"child"}`: false,
	} {
		d, err := definition.ReadWithTasks([]byte(`{"spec":{"finally":[{` + task + `}]}}`))
		if err != nil || d.Tasks[0].MakesTaskRun() != want || !d.Tasks[0].IsFinally {
			t.Errorf("%s: got %+v, %v", task, d, err)
		}
	}
}
