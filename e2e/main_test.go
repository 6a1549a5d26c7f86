// Package e2e_test holds the scenarios, which share one sandbox with usher installed.
//
// Those that change the whole cluster run one at a time, before the parallel ones.
package e2e_test

import (
	"context"
	"os"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/tekton"
)

var env *Cluster

var debugLogs = []string{"--set", "logLevel=debug"}

func TestMain(m *testing.M) {
	// As in k3s and MicroK8s, Kubernetes' controllers write under another name here. The other suites have the usual one.
	options := sandbox.Options{FastTekton: true, ControllerManager: "all-in-one"}
	os.Exit(Main(m, &env, options, func(ctx context.Context, c *Cluster) error {
		return c.InstallUsher(ctx, debugLogs...)
	}))
}

// space gives a parallel scenario its namespace, and fails it if a usher process crashed meanwhile.
func space(t *testing.T, labels ...string) *Space {
	t.Helper()
	t.Parallel()
	t.Cleanup(func() {
		if restarted := env.Restarts(t); len(restarted) > 0 {
			t.Errorf("%v have restarted", restarted)
		}
	})
	return env.Space(t, labels...)
}

func setCoschedule(t *testing.T, mode tekton.Coschedule) {
	t.Helper()
	env.SetMode(t, string(mode))
}

func enableChildPipelines(t *testing.T) {
	t.Helper()
	env.Needs(t, ChildPipelines)
	setFields := func(level string) {
		Must(t, env.Configure(context.Background(), sandbox.TektonNamespace, "feature-flags", "enable-api-fields", level))
	}
	setFields("alpha")
	t.Cleanup(func() { setFields("beta") })
}

func assistantsOfTasks(s *Space) map[string]string {
	assistants := map[string]string{}
	for _, task := range List(s, cluster.TaskRuns) {
		assistants[task.Labels[v1alpha1.LabelPipelineTask]] = task.Annotations[v1alpha1.AnnotationAssistant]
	}
	return assistants
}
