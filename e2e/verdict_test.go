package e2e_test

import (
	"testing"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/run"
)

var (
	toldToStop   = State{Name: "been told to stop", Reached: func(r *run.Run) bool { return r.SpecStatus == run.Cancelled }}
	seenByTekton = State{Name: "been seen by Tekton", Reached: func(r *run.Run) bool { return r.Reason != "" }}
)

// freezeTekton keeps open the moment between a cancel and its effect.
func freezeTekton(t *testing.T) (thaw func()) {
	t.Helper()
	tekton := env.Process("tekton-controller")
	tekton.Freeze()
	t.Cleanup(tekton.Thaw)
	return tekton.Thaw
}

func TestCancelledRunNeverReadsAsASuccess(t *testing.T) {
	s := env.Space(t, Strict)
	s.ForbidFalseSuccess()
	user := s.User("user", "edit")
	under := func(control, name string) *Builder {
		return PipelineRun(name).Label("control=" + control).Finally().Template("data")
	}
	for name, spec := range map[string]string{
		"users": "strategy: Queue, mode: Paused", "cli": "strategy: Queue, mode: Paused", "admin": "strategy: Queue, mode: Paused",
		"timeout": "strategy: Queue, mode: Paused", "short": "strategy: Queue, mode: Paused", "newest": "strategy: Cancel, mode: Paused",
		"started": "strategy: Cancel",
	} {
		s.Create(ControlManifest(name, "selector: {matchLabels: {control: "+name+"}}, "+spec))
	}
	s.Submit(PipelineRun("started").Long().Label("control=started", "app.kubernetes.io/managed-by=pipelinesascode.tekton.dev"))
	s.AwaitPod("started")
	s.Submit(under("users", "plain"), under("users", "graceful"), under("users", "parked").UserPending(),
		PipelineRun("released").Label("control=users"),
		under("cli", "by-cli"), under("admin", "by-admin"),
		PipelineRun("in-time").Label("control=timeout"), under("timeout", "timed-out"),
		PipelineRun("ahead").Label("control=short"), under("short", "trimmed"), under("newest", "superseded"))
	s.Await("superseded", seenByTekton)
	s.Await("plain", seenByTekton)
	thaw := freezeTekton(t)

	s.Kubectl(SetStatus("plain", run.Cancelled, user)...)
	s.Kubectl(SetStatus("graceful", run.CancelledRunFinally, user)...)
	s.Kubectl(SetStatus("parked", run.StoppedRunFinally, user)...)
	Same(t, "the release's exit code", s.Usher("release", "released").Code, 0)
	s.Kubectl(SetStatus("released", run.Cancelled, user)...)
	Same(t, "the tenant's exit code", s.Usher("cancel", "--waiting", "cli", user).Code, 0)
	Same(t, "the admin's exit code", s.Usher("cancel", "--waiting", "admin").Code, 0)
	s.Submit(under("newest", "unseen"), PipelineRun("newest").Label("control=newest"), PipelineRun("successor").Label("control=started"))
	for name, spec := range map[string]string{
		"timeout": `"queue":{"timeout":"1ms"}`, "short": `"queue":{"maxLength":0}`, "newest": `"limit":1`,
	} {
		s.Kubectl("patch", "cc", name, "--type=merge", "-p", `{"spec":{"mode":"Enforce",`+spec+`}}`)
	}
	neverStarted := []string{"plain", "graceful", "parked", "released", "by-cli", "by-admin", "timed-out", "trimmed", "superseded", "unseen"}
	for _, name := range append(neverStarted, "started") {
		s.Await(name, toldToStop)
	}

	t.Log("a Tekton whose cache is behind writes the status that it made for an older version")
	s.Kubectl("patch", "pipelinerun", "unseen", "--subresource=status", "--type=merge",
		"-p", `{"status":{"conditions":[{"type":"Succeeded","status":"Unknown",`+
			`"reason":"PipelineRunPending","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`)

	thaw()
	s.Await("started", Cancelled)
	for _, name := range neverStarted {
		Same(t, name+"'s reason", s.Await(name, Cancelled).Reason, "Cancelled")
		// Tekton replays what it missed, and may begin a run that was released before its cancel.
		if name != "released" {
			Same(t, "the number of pods of "+name, len(s.PodsOf(name)), 0)
		}
	}
	Same(t, "the number of claims", len(List(s, volumeapi.Claims)), 0)
}

func TestRunCreatedWithAGracefulCancelRunsNoFinallyTask(t *testing.T) {
	s := space(t, Strict)
	s.ForbidFalseSuccess()
	s.Control("one", "strategy: Queue")
	s.Submit(PipelineRun("running").Long())
	copied := PipelineRun("copied").Finally().Template("data")
	copied.Spec.Status = "CancelledRunFinally"
	s.Submit(copied)
	s.Await("copied", Cancelled)
	Same(t, "the number of its pods", len(s.PodsOf("copied")), 0)
	Same(t, "the number of claims", len(List(s, volumeapi.Claims)), 0)
}

func TestReportOfItsStartDoesNotUndoARunsCancel(t *testing.T) {
	s := space(t)
	s.Control("one", "strategy: Queue")
	s.AwaitPod(s.Submit(PipelineRun("deploy").Long().Then("promote", "work")).Name)
	s.Kubectl(SetStatus("deploy", run.StoppedRunFinally)...)
	s.Kubectl(ReportStart("deploy")...)
	Same(t, "the state that was reported", s.Get("deploy").Labels["pipelinesascode.tekton.dev/state"], "started")
	s.EndPod("deploy")
	s.Await("deploy", Cancelled)
	Same(t, "the number of its pods", len(s.PodsOf("deploy")), 1)
}
