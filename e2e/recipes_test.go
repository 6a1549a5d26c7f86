package e2e_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/run"
)

const pac = "pipelinesascode.tekton.dev/"

func recipe(s *Space, name string) {
	s.Kubectl("create", "-f", filepath.Join("examples", name+".yaml"))
}

func TestRecipeCancelSuperseded(t *testing.T) {
	s := space(t, Strict)
	recipe(s, "cancel-superseded")
	// With a limit for the repository on top, as a second control.
	s.Control("per-repository", "strategy: Queue, limit: 4, groupBy: ["+pac+"repository]")
	build := func(name, pullRequest, pipeline string) *Builder {
		return PipelineRun(name).Long().Label(pac+"repository=shop", pac+"pull-request="+pullRequest, pac+"original-prname="+pipeline)
	}
	s.Submit(build("merged", "17", "test").Label(pac+"event-type=push"), build("old", "17", "test"), build("lint", "17", "lint"),
		build("other", "18", "test"))
	s.AwaitPod("old")
	s.Submit(build("new", "17", "test"))
	s.Await("old", Cancelled)
	s.AwaitPod("new")
	s.Submit(build("fourth", "19", "test"))
	Contains(t, s.AwaitHeld("fourth"), "per-repository")
	s.Await("lint", Started)
	s.Await("other", Started)
	s.Await("merged", Started)
}

func TestRecipeDeployPerBranch(t *testing.T) {
	s := space(t, Strict)
	recipe(s, "deploy-per-branch")
	watcher := s.User("pipelines-as-code", "edit")
	// Pipelines-as-Code creates a run Pending, with a finalizer, and starts it later.
	for _, start := range []struct{ name, event, branch string }{
		{"first", "push", "refs/heads/main"},
		{"second", "push", "main"},
		{"retest", "retest-comment", "main"},
		{"release", "push", "refs/heads/release/1.x"},
	} {
		b := PipelineRun(start.name).Long().UserPending().
			Label(pac+"event-type="+start.event, pac+"original-prname=deploy", pac+"repository=shop").
			Annotate(pac+"branch="+start.branch, "example.com/branch="+strings.TrimPrefix(start.branch, "refs/heads/"))
		b.Finalizers = []string{pac + "finalizer"}
		s.Submit(b)
		s.Kubectl("patch", "pipelinerun", b.Name, watcher, "--type=merge", "-p",
			`{"metadata":{"labels":{"`+pac+`state":"started"}},"spec":{"status":""}}`)
	}
	s.AwaitPod("release")
	Contains(t, s.AwaitHeld("second"), "branch=main")
	Contains(t, s.AwaitHeld("retest"), "branch=main")

	// Behind the finalizer a deleted run stays Running, and its pod goes on to its end.
	s.AwaitPod("first")
	s.Kubectl("delete", "pipelinerun", "first", "--wait=false")
	Contains(t, s.Usher("queue").Stdout, "Stopping")
	Same(t, "whether the second is held", s.Get("second").Held(), true)
	s.EndPod("first")
	s.AwaitPod("second")
}

func TestRecipeNewestWaits(t *testing.T) {
	s := space(t, Strict)
	recipe(s, "newest-waits")
	s.Create("---\n{apiVersion: tekton.dev/v1, kind: Pipeline, metadata: {name: terraform-apply, " +
		"labels: {example.com/pipeline: terraform-apply}}, spec: {params: [{name: workspace, default: prod}], " +
		"tasks: [{name: apply, taskSpec: {steps: [{image: busybox, script: 'true'}]}}]}}")
	s.Submit(PipelineRun("running").Long().Pipeline("terraform-apply"))
	s.AwaitPod("running")
	s.Submit(PipelineRun("stale").Pipeline("terraform-apply"), PipelineRun("newest").Pipeline("terraform-apply"))
	Contains(t, s.Await("stale", Cancelled).Annotations[v1alpha1.AnnotationCancelledBy], "maxLength", "newest")
	s.EndPod("running")
	s.Await("running", Succeeded)
	s.Await("newest", Succeeded)

	t.Log("the Dashboard's Rerun of an inline run has another name, and none of the labels under tekton.dev/")
	inline := PipelineRun("apply").Long().Param("workspace=prod").Label("example.com/pipeline=terraform-apply")
	s.AwaitPod(s.Submit(inline).Name)
	original := s.Get("apply")
	inline.Name, inline.GenerateName, inline.Labels, inline.Annotations = "", "apply-r-", original.Labels, original.Annotations
	maps.DeleteFunc(inline.Labels, func(key, _ string) bool { return strings.HasPrefix(key, "tekton.dev/") })
	s.AwaitHeld(s.Submit(inline).Name)
}

func TestRecipeTeamLimit(t *testing.T) {
	const team = "example.com/team=payments"
	a := space(t, Strict, team)
	b := env.Space(t, Strict, team)
	recipe(a, "team-limit")
	defer env.Exec(t, "kubectl", "delete", "ccc", "team-payments")
	for i := range 5 {
		s := []*Space{a, b}[i%2]
		s.AwaitPod(s.Submit(PipelineRun(fmt.Sprint("run-", i)).Long()).Name)
	}
	b.Submit(PipelineRun("sixth"))
	b.AwaitHeld("sixth")
	a.EndPod("run-0")
	b.Await("sixth", Succeeded)
}

func TestRecipeHeavyTask(t *testing.T) {
	env.Needs(t, PendingTaskRuns)
	s := space(t, Strict)
	recipe(s, "heavy-task")
	recorder := s.Record()
	s.Create(`
apiVersion: tekton.dev/v1
kind: Task
metadata: {name: build-image, labels: {example.com/task: build-image}}
spec: {params: [{name: platform, default: a}], steps: [{image: busybox, script: "true"}]}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {name: matrix, annotations: {sandbox.usher.tekton.dev/seconds: "3000"}}
spec:
  pipelineSpec:
    tasks:
    - {name: build, taskRef: {name: build-image}, matrix: {params: [{name: platform, value: [a, b, c, d, e]}]}}
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata: {name: alone, annotations: {sandbox.usher.tekton.dev/seconds: "3000"}}
spec: {taskRef: {name: build-image}}
`)
	s.AwaitControl("image-builds", "full", func(status v1alpha1.ControlStatus) bool { return status.Running == 3 && status.Waiting == 3 })
	for range 6 {
		var going string
		Eventually(t, func() error {
			pods := List(s, cluster.TaskPods)
			if len(pods) > 0 {
				going = pods[0].Owner.Name
			}
			return Unless(len(pods) > 0, "no pod is going")
		})
		s.EndPod("taskrun/" + going)
	}
	s.Await("matrix", Succeeded)
	peaks, _ := recorder.AwaitAllEnded(1).Peaks(func(r *run.Run) string { return string(r.Kind) })
	Same(t, "the peak", peaks[string(run.TaskRun)], 3)
}
