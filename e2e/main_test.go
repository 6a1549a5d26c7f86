// Package e2e_test holds the scenarios, which share one sandbox with usher installed.
//
// Those that change the whole cluster run one at a time, before the parallel ones.
package e2e_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/history"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

var env *Cluster

func TestMain(m *testing.M) {
	os.Exit(Main(m, &env, sandbox.Options{}, func(ctx context.Context, c *Cluster) error {
		return c.InstallUsher(ctx, "--set", "logLevel=debug")
	}))
}

// space gives a parallel scenario its namespace, and fails it if a usher process crashed meanwhile.
func space(t *testing.T, labels ...string) *Space {
	t.Helper()
	t.Parallel()
	t.Cleanup(func() {
		for _, pod := range append(env.Pods(t, "webhook"), env.Pods(t, "controller")...) {
			for _, container := range pod.Status.ContainerStatuses {
				if container.RestartCount > 0 {
					t.Errorf("%s has restarted", pod.Name)
				}
			}
		}
	})
	return env.Space(t, labels...)
}

// createOne creates manifests, and returns the name of the last.
func createOne(s *Space, manifests string) string {
	names := strings.Fields(s.Create(manifests, "-o", "name").Stdout)
	_, name, _ := strings.Cut(names[len(names)-1], "/")
	return name
}

func record(t *testing.T, namespace string) *history.Recorder {
	t.Helper()
	recorder, err := history.Record(t.Context(), env.Client, namespace)
	Must(t, err)
	return recorder
}

// byLabel groups the runs of one kind by a label.
func byLabel(kind run.Kind, key string) history.GroupOf {
	return func(r *run.Run) string {
		if r.Kind != kind {
			return ""
		}
		return r.Labels[key]
	}
}

// awaitAllEnded returns the history once n PipelineRuns have been seen and every run has ended.
func awaitAllEnded(t *testing.T, recorder *history.Recorder, n int) (h history.History) {
	t.Helper()
	Within(t, 3**Patience, func() error {
		h = recorder.History()
		seen := map[string]bool{}
		for _, event := range h {
			if event.Run != nil && event.Run.Kind == run.PipelineRun {
				seen[string(event.Run.UID)] = true
			}
		}
		return Unless(len(seen) >= n && h.Unfinished() == 0, "%d of %d runs seen, %d unfinished", len(seen), n, h.Unfinished())
	})
	return h
}

// setCoschedule changes Tekton's mode until the test ends.
func setCoschedule(t *testing.T, mode tekton.Coschedule) {
	t.Helper()
	Must(t, env.SetCoschedule(t.Context(), string(mode)))
	t.Cleanup(func() { Must(t, env.SetCoschedule(context.Background(), string(tekton.CoscheduleWorkspaces))) })
}

func assistantsOfTasks(s *Space) map[string]string {
	assistants := map[string]string{}
	for _, task := range List(s, cluster.TaskRuns) {
		assistants[task.Labels[v1alpha1.LabelPipelineTask]] = task.Annotations[v1alpha1.AnnotationAssistant]
	}
	return assistants
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v; want %v", what, got, want)
	}
}
