package validators_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/workload"
	"github.com/tekton-usher/usher/validators"
)

func creating(b Builder) admission.Request[run.Run] {
	return admission.Request[run.Run]{Operation: admissionv1.Create, Object: b.Run}
}

func TestPredecessor(t *testing.T) {
	stopping := func(seconds float64, err error) admission.Step[run.Run] {
		return validators.Predecessor(func(context.Context, *run.Run) (affinity.Namesakes, error) {
			return affinity.Namesakes{Pod: &workload.Pod{Name: "old", GraceEnds: At(seconds)}}, err
		}, clocktesting.NewFakeClock(At(0)))
	}
	child := TaskRun("task").ChildOf(PipelineRun("build"))
	wantAnswer(t, stopping(30, nil), creating(child), "409: pod old of an earlier run")
	shard := func(name string) admission.Request[run.Run] {
		return creating(TaskRun(name).ChildOf(PipelineRun("build")).Label("tekton.dev/pipelineTask=test"))
	}
	wantAnswer(t, stopping(30, nil), shard("build-test-0"), "409: pod old of an earlier run")
	wantAnswer(t, stopping(30, nil), shard("build-test-1"), "allowed")
	wantAnswer(t, stopping(30, nil), creating(TaskRun("task")), "429: pod old of an earlier run")
	wantAnswer(t, stopping(30, nil), creating(TaskRun("")), "allowed")
	wantAnswer(t, stopping(30, nil), creating(PipelineRun("build")), "allowed")
	wantAnswer(t, stopping(30, errors.New("the API server hangs")), creating(child), "allowed")

	for grace, want := range map[float64]int32{-5: 1, 30: 4, 3600: 30} {
		if result, _ := stopping(grace, nil)(t.Context(), new(creating(TaskRun("task")))); result.Denial.RetryAfterSeconds != want {
			t.Errorf("with %v s of grace left, a client waits %d s; want %d", grace, result.Denial.RetryAfterSeconds, want)
		}
	}
	if result, _ := stopping(30, nil)(t.Context(), new(creating(child))); result.Denial.RetryAfterSeconds != 0 {
		t.Error("Tekton's worker is told to wait")
	}
}

type pipelines struct {
	mode   tekton.Coschedule
	stored string
	err    error
}

func (p pipelines) Tekton() tekton.Settings { return tekton.Settings{Coschedule: p.mode} }

func (p pipelines) GetPipeline(context.Context, *run.Run) ([]byte, error) {
	return []byte(p.stored), p.err
}

func TestTwoClaims(t *testing.T) {
	const both = `{"name":"build","taskRef":{"name":"t"},"workspaces":[{"name":"source"},{"name":"c","workspace":"cache"}]}`
	stored := func(tasks string) pipelines {
		return pipelines{mode: tekton.CoscheduleWorkspaces, stored: `{"spec":{"finally":[` + tasks + `]}}`}
	}
	withCache := func(b Builder, claim string) admission.Request[run.Run] {
		return creating(b.Claim("source", "source").Claim("cache", claim).With(func(r *run.Run) { r.Ref = &run.Ref{Name: "p"} }))
	}
	for name, tc := range map[string]struct {
		pipelines pipelines
		request   admission.Request[run.Run]
		want      string
	}{
		"a task binds both": {stored(both), withCache(PipelineRun("r"), "cache"), "warning: task build will fail"},
		"so does a TaskRun": {stored(""), withCache(TaskRun("r"), "cache"), "warning: coschedule: pipelineruns"},
		"they are one":      {stored(both), withCache(PipelineRun("r"), "source"), "allowed"},
		"a custom task": {
			stored(strings.Replace(both, `"name":"t"`, `"apiVersion":"x","kind":"Wait"`, 1)), withCache(PipelineRun("r"), "cache"), "allowed",
		},
		"another mode":    {pipelines{mode: tekton.CoschedulePipelineRuns}, withCache(TaskRun("r"), "cache"), "allowed"},
		"a huge Pipeline": {stored(both + strings.Repeat(",{}", 100_000)), withCache(PipelineRun("r"), "cache"), "allowed"},
		"a failed read": {
			pipelines{mode: tekton.CoscheduleWorkspaces, err: errors.New("refused")}, withCache(PipelineRun("r"), "cache"), "allowed",
		},
	} {
		t.Run(name, func(t *testing.T) { wantAnswer(t, validators.TwoClaims(tc.pipelines), tc.request, tc.want) })
	}
}
