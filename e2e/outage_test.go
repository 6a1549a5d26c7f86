package e2e_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/e2e/cases"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/run"
)

func TestWhileUsherIsDown(t *testing.T) { goThroughOutage(t, env.Down) }

func TestWhileUsherHangs(t *testing.T) { goThroughOutage(t, env.Freeze) }

func goThroughOutage(t *testing.T, begin func(tb testing.TB, components ...string) (end func())) {
	t.Helper()
	ordinary, strict, stuck := env.Space(t), env.Space(t, Strict), env.Space(t)
	user := strict.User("user", "edit")
	ordinary.Control("newest", "strategy: Cancel")
	ordinary.Submit(PipelineRun("old").Long())
	ordinary.AwaitPod("old")
	strict.Control("one", "strategy: Queue")
	strict.Submit(PipelineRun("going").Long(), PipelineRun("a"), PipelineRun("b"), PipelineRun("c"),
		PipelineRun("d"), PipelineRun("parked").UserPending())
	strict.AwaitPod("going")
	server := env.AnyOrigin(t)
	Must(t, server.Set(t.Context(), origin.Refuse))
	up := begin(t, "controller", "webhook")

	t.Log("an ordinary namespace loses no build")
	Same(t, "whether the new run is held", ordinary.Submit(PipelineRun("new").Long()).Held(), false)
	shared := stuck.CreateOne(cases.SharedClaim)
	stuck.Submit(PipelineRun("remote").RemoteTask(server.Ref("task")))
	stuck.Await("remote", Failed)
	if !env.Lacks(t, AssistantPerClaim) {
		stuck.AwaitUnschedulable(shared)
	}

	t.Log("a strict namespace starts nothing, and can still cancel and delete")
	if _, err := PipelineRun("refused").Create(t.Context(), env.Client, strict.Name); err == nil ||
		!strings.Contains(err.Error(), "strict-arrival") {
		t.Errorf("creating a run gave %v; want it to fail closed", err)
	}
	strict.Refused("", SetStatus("a", run.StatusNone, user), "strict-stamps")
	strict.Refused("", SetStatus("parked", run.StatusNone, user), "strict-arrival")
	strict.Kubectl(SetStatus("a", run.Cancelled, user)...)
	strict.Kubectl("delete", "pipelinerun", "b", user)
	strict.Await("a", Cancelled)

	t.Log("but it does not cut a matrix short")
	for name, isAdmitted := range map[string]bool{"going-task-0": false, "going-task-1": true} {
		shard := env.TaskOf("going").Annotate(v1alpha1.AnnotationGate + "=open:going")
		shard.Name = name
		_, err := shard.Create(t.Context(), env.AsTekton(t).DryRun(), strict.Name)
		Same(t, "whether "+name+" is admitted", err == nil, isAdmitted)
	}

	t.Log("bypass needs no usher pod")
	released := strict.Usher("release", "c", strict.User("operator", "edit", "usher-bypass"))
	Contains(t, released.Stdout, "pipelinerun/c released\n")
	Same(t, "who released it", strict.Get("c").Annotations[v1alpha1.AnnotationReleasedBy], "operator")
	examined := strict.Usher("doctor")
	Same(t, "the doctor's exit code", examined.Code, 1)
	Contains(t, examined.Stdout, "FOUND webhook", "FOUND leader", "usher release --all -A")

	t.Log("usher catches up")
	up()
	ordinary.Await("old", Cancelled)
	stuck.Await(shared, Succeeded)
	strict.EndPod("going")
	strict.Await("d", Succeeded)
}

// unanswered counts the calls for which the API server has waited in vain, on the hooks that see a held run start or end.
func unanswered(t *testing.T) (lines []string) {
	t.Helper()
	for line := range strings.Lines(env.Exec(t, "kubectl", "get", "--raw", "/metrics").Stdout) {
		if strings.HasPrefix(line, "apiserver_admission_webhook_fail_open_count") &&
			(strings.Contains(line, `"own-writes.`) || strings.Contains(line, `"update.`)) {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestHeldRunsDoNotWaitForAWebhookThatHangs(t *testing.T) {
	s := env.Space(t)
	s.Control("one", "strategy: Queue")
	user := s.User("user", "edit")
	s.Submit(PipelineRun("going").Long(), PipelineRun("next").Long(), PipelineRun("released"))
	s.Control("paused", "strategy: Queue, mode: Paused, selector: {matchLabels: {paused: 'yes'}}, groupBy: [by]")
	s.Submit(PipelineRun("by-user").Label("paused=yes", "by=user"), PipelineRun("by-admin").Label("paused=yes", "by=admin"))
	s.AwaitPod("going")
	before := unanswered(t)
	env.Freeze(t, "webhook")

	s.EndPod("going")
	Contains(t, s.Usher("release", "released").Stdout, "pipelinerun/released released\n")
	Same(t, "the user's exit code", s.Usher("cancel", "--waiting", "paused", "--group", "by=user", user).Code, 0)
	Same(t, "the admin's exit code", s.Usher("cancel", "--waiting", "paused", "--group", "by=admin").Code, 0)
	s.Await("by-user", Cancelled)
	s.Await("by-admin", Cancelled)
	s.Kubectl("delete", "pipelinerun", "released")
	s.AwaitEvent("next", "Released")
	Same(t, "the calls that were not answered", strings.Join(unanswered(t), ""), strings.Join(before, ""))
	s.Kubectl("delete", "pipelinerun", "next")
}

// Tekton's creates keep their seats in the API server until the webhook answers, so its reads must not need one of those.
// It runs alone, so that the API server's counts are of its own requests.
func TestLiveReadsAndTheLeaseDoNotQueueBehindTekton(t *testing.T) {
	dispatched := func(level string) float64 {
		return env.APIServerMetric(t, "apiserver_flowcontrol_dispatched_requests_total", level)
	}
	const (
		ofWebhook = `flow_schema="usher-webhook",priority_level="usher-webhook"`
		ofLease   = `flow_schema="usher-leader-election",priority_level="leader-election"`
		runs      = 20
	)
	s, reads, renewals := env.Space(t, Strict), dispatched(ofWebhook), dispatched(ofLease)
	for range runs {
		_, err := PipelineRun("ungoverned").Create(t.Context(), env.Client.DryRun(), s.Name)
		Must(t, err)
	}
	if got := dispatched(ofWebhook) - reads; got < runs {
		t.Errorf("each of %d runs needs a live read, and %.0f requests had the webhook's own priority level", runs, got)
	}
	Eventually(t, func() error {
		return Unless(dispatched(ofLease) > renewals, "the lease is not renewed at the level for leases")
	})
}

func TestStandbyTakesOverWithinTwentySeconds(t *testing.T) {
	s := env.Space(t)
	s.Control("one", "strategy: Queue")
	s.Submit(PipelineRun("going").Long(), PipelineRun("held"))
	s.AwaitHeld("held")
	leader, err := env.Leader(t.Context())
	Must(t, err)
	// Killed, it cannot give up its lease.
	env.PodProcess(sandbox.UsherNamespace, leader).Kill()
	env.Exec(t, "kubectl", "-n", sandbox.UsherNamespace, "delete", "pod", leader, "--wait=false")
	s.EndPod("going")
	Within(t, 20*time.Second, func() error { return Unless(s.Get("held").Released(), "no standby has released the next run") })
	s.Await("held", Succeeded)
}

func TestLostWatchOfClaimsStopsNoQueueAndIsReported(t *testing.T) {
	s := env.Space(t)
	s.Control("one", "strategy: Queue")
	rules := env.Exec(t, "kubectl", "get", "clusterrole", "usher-controller", "-o", "jsonpath={.rules}").Stdout
	setRules := func(rules string) {
		env.Exec(t, "kubectl", "patch", "clusterrole", "usher-controller", "--type=merge", "-p", `{"rules":`+rules+`}`)
	}
	t.Cleanup(func() {
		setRules(rules)
		env.AwaitRollout(t)
	})
	setRules(strings.ReplaceAll(rules, "persistentvolumeclaims", "replicationcontrollers"))

	t.Log("a watch is authorized only when it opens, so new replicas are the first to be without it")
	env.Scale(t, "controller", 0)
	env.Exec(t, "kubectl", "-n", "usher", "scale", "deployment/usher-controller", "--replicas=2")
	s.Await(s.Submit(PipelineRun("any")).Name, Succeeded)
	Eventually(t, func() error {
		stalled := env.Metric(t, "controller", "usher_watch_stalled")
		return Unless(stalled == 2, "%v watches are stalled; want one on each replica", stalled)
	})
	page, err := Scrape(t.Context(), &env.Pods(t, "controller")[0], "/readyz")
	Must(t, err)
	Contains(t, page, "its watch of persistentvolumeclaims")
	Contains(t, env.Logs(t, "controller"), "a watch has stalled")
}
