package bench_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"

	. "github.com/tekton-usher/usher/e2e/harness"
)

const (
	small, medium, large = 1_500, 20_000, 200_000
	script               = "#!/bin/sh\nset -eu\ncd \"$(workspaces.source.path)\"\necho \"building $(params.revision)\"\nmake all\n"
)

// governed is a run that the control app-0 selects. It grows to its size by inline tasks, as those of Pipelines-as-Code do.
func governed(tb testing.TB, name string, size int) *Builder {
	tb.Helper()
	run := PipelineRun(name).Claim("source", "sources").Param("revision=4f2a9c1e7b3d", "url=https://example.com/shop.git").
		Label("app=app-0", "branch=main", "team=payments", "event=push").
		Annotate("example.com/commit-title=Round the total once", "example.com/log-url=https://example.com/logs/shop/4f2a9c1e7b3d")
	spec := run.Spec.PipelineSpec
	spec.Params = pipelinev1.ParamSpecs{{Name: "revision", Type: pipelinev1.ParamTypeString}, {Name: "url", Type: pipelinev1.ParamTypeString}}
	// The last task is the one that brings it nearest to the size.
	for perTask, before := 0, len(encode(tb, run.Object(""))); before+perTask/2 < size; before += perTask {
		task := pipelinev1.PipelineTask{
			Name: fmt.Sprintf("task-%03d", len(spec.Tasks)), RunAfter: []string{"work"},
			Params:     pipelinev1.Params{{Name: "revision", Value: *pipelinev1.NewStructuredValues("$(params.revision)")}},
			Workspaces: []pipelinev1.WorkspacePipelineTaskBinding{{Name: "source", Workspace: "source"}},
			TaskSpec: &pipelinev1.EmbeddedTask{TaskSpec: pipelinev1.TaskSpec{
				Params:     pipelinev1.ParamSpecs{{Name: "revision", Type: pipelinev1.ParamTypeString}},
				Workspaces: []pipelinev1.WorkspaceDeclaration{{Name: "source"}},
				Steps: []pipelinev1.Step{{
					Name: "build", Image: "example.com/builder:1.26", Script: script, Env: []corev1.EnvVar{
						{Name: "CI", Value: "true"}, {Name: "HOME", Value: "/tekton/home"},
					},
				}},
			}},
		}
		spec.Tasks, perTask = append(spec.Tasks, task), len(encode(tb, task))+1
	}
	return run
}

func encode[T any](tb testing.TB, value T) []byte {
	tb.Helper()
	data, err := json.Marshal(value)
	Must(tb, err)
	return data
}

// controls are one for each of n applications.
func controls(n int) string {
	manifests := make([]string, n)
	for i := range manifests {
		app := fmt.Sprint("app-", i)
		manifests[i] = ControlManifest(app, "selector: {matchLabels: {team: payments, app: "+app+"}}, groupBy: [branch], strategy: Queue")
	}
	return strings.Join(manifests, "---\n")
}

// governedSpace has ten controls that usher has seen.
func governedSpace(b *testing.B, env *Cluster, labels ...string) *Space {
	b.Helper()
	s := env.Space(b, labels...)
	s.Create(controls(10))
	Eventually(b, func() error {
		r, err := governed(b, "probe", small).Create(b.Context(), env.Client.DryRun(), s.Name)
		return Unless(err == nil && r.Held(), "usher does not hold runs yet (%v)", err)
	})
	return s
}
