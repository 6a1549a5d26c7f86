package compare_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/run"
)

var (
	// needsAHost finds the examples that fetch from outside the cluster.
	needsAHost = regexp.MustCompile(`resolver: *"?(git|hub|bundles|http)`)
	// namespaced are the kinds that the examples' runs depend on here, where no step runs.
	namespaced = []string{"ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim"}
)

// exampleStandstill ends the wait for an example that needs what the sandbox lacks, such as the controller of a custom task.
const exampleStandstill = 20 * time.Second

func TestTektonsOwnExamplesEndAlike(t *testing.T) {
	if *seeds == "" || *only != "" {
		t.Skip("only make test-compare plays these")
	}
	module, _, err := env.Module("tekton")
	Must(t, err)
	var runs, succeeded atomic.Int64
	t.Cleanup(func() {
		fmt.Printf("Tekton's examples have %d runs that need no outside host, and %d of them succeed here\n", runs.Load(), succeeded.Load())
		Same(t, "whether any example has succeeded", succeeded.Load() > 0, true)
	})
	Must(t, filepath.WalkDir(filepath.Join(module, "examples", "v1"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		content, err := os.ReadFile(path)
		if err == nil && !needsAHost.Match(content) {
			t.Run(filepath.Base(path), func(t *testing.T) {
				t.Parallel()
				compareExample(t, content, &runs, &succeeded)
			})
		}
		return err
	}))
}

func compareExample(t *testing.T, content []byte, runs, succeeded *atomic.Int64) {
	t.Helper()
	plain, governed := env.Space(t, PlainTekton), env.Space(t, Strict)
	governed.Create(ControlManifest("pipelines", "strategy: Queue, limit: 4") + "---\n" +
		ControlManifest("tasks", "strategy: Queue, runKind: TaskRun, limit: 4"))
	without, with := createExample(t, plain, content), createExample(t, governed, content)
	if len(with) != len(without) {
		t.Fatalf("%d runs are admitted, and %d on plain Tekton", len(with), len(without))
	}
	for i := range without {
		runs.Add(1)
		awaitUnlessStillFor(plain, exampleStandstill, func() bool { return plain.Get(without[i]).Finished() })
		want := plain.Get(without[i])
		if !want.Finished() {
			continue
		}
		awaitUnlessStillFor(governed, standstill, func() bool { return governed.Get(with[i]).Finished() })
		got := governed.Get(with[i])
		if want.Outcome == run.Succeeded {
			succeeded.Add(1)
			Same(t, "the number of tasks of "+with[i], countChildren(governed, got), countChildren(plain, want))
		}
		if !got.Finished() || want.Outcome == run.Succeeded && got.Outcome != run.Succeeded {
			t.Errorf("%s has the reason %s, and %s on plain Tekton: %s", with[i], got.Reason, want.Reason, got.Message)
		}
	}
}

func countChildren(s *Space, parent *run.Run) int {
	return len(slices.DeleteFunc(List(s, cluster.TaskRuns), func(task *run.Run) bool { return task.Parent.UID != parent.UID }))
}

// createExample returns the runs that were admitted, as Space.Get takes them. Tekton refuses some, which need other feature flags.
func createExample(t *testing.T, s *Space, content []byte) (names []string) {
	t.Helper()
	objects, err := new(manifest.Reader).Read("example", bytes.NewReader(content))
	Must(t, err)
	var kept []string
	for _, o := range objects {
		if o.Group() == "tekton.dev" || slices.Contains(namespaced, o.Kind) {
			kept = append(kept, strings.ReplaceAll(string(o.JSON), `"namespace":"default"`, `"namespace":"`+s.Name+`"`))
		}
	}
	output, _ := s.Try(strings.Join(kept, "\n"), "create", "-f", "-", "-o", "name")
	for created := range strings.FieldsSeq(output.Stdout) {
		if name, found := strings.CutPrefix(created, "pipelinerun.tekton.dev/"); found {
			names = append(names, name)
		} else if name, found := strings.CutPrefix(created, "taskrun.tekton.dev/"); found {
			names = append(names, "taskrun/"+name)
		}
	}
	return names
}
