package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/run"
)

func TestBadControlIsRefusedWithFieldAndReason(t *testing.T) {
	s := space(t)
	// explain has its own copy of the CRD's rules.
	refusedByBoth := func(manifest string, want ...string) {
		s.Refused(manifest, []string{"create", "-f", "-"}, want...)
		if output, _ := env.Run(t.Context(), manifest, "usher", "explain", "-f", "-"); output.Code == 0 {
			t.Errorf("explain accepts what the cluster refuses:\n%s", manifest)
		}
	}
	for spec, want := range map[string][]string{
		"strategy: Cancle":                                                   {"spec.strategy", "Unsupported value", "GracefullyCancel"},
		"limit: 10":                                                          {"spec.strategy", "Required"},
		"strategy: Queue, limit: 0":                                          {"spec.limit", "greater than or equal to 1"},
		"groupBy: ['not a key']":                                             {"spec.groupBy[0]", "should match"},
		"groupBy: ['a..b/c']":                                                {"spec.groupBy[0]", "subdomain"},
		"selector: {matchLabels: {app: 'not a value'}}":                      {"spec.selector.matchLabels", "not a value"},
		"selector: {matchExpressions: [{key: a, operator: Is}]}":             {"spec.selector.matchExpressions", "In, NotIn"},
		"selector: {matchExpressions: [{key: a, operator: In}]}":             {"spec.selector.matchExpressions[0].values", "must be specified"},
		"strategy: Cancel, queue: {maxLength: 1}":                            {"spec.queue", "needs strategy Queue"},
		"strategy: Cancel, runKind: TaskRun":                                 {"spec.runKind", "needs strategy Queue"},
		"strategy: Queue, handoverTimeout: 1m":                               {"spec.handoverTimeout", "cancel strategy"},
		"strategy: Cancel, handoverTimeout: 1d":                              {"spec.handoverTimeout", "must be a duration"},
		"strategy: Queue, queue: {timeout: 0s}":                              {"spec.queue.timeout", "positive"},
		"strategy: Queue, queue: {timeout: 500us}":                           {"spec.queue.timeout", "duration such as"},
		"strategy: Cancel, handoverTimeout: '0'":                             {"spec.handoverTimeout", "duration such as"},
		"strategy: Queue, mode: ''":                                          {"spec.mode", "Unsupported value"},
		"strategy: Queue, queue: {maxLength: -1}":                            {"spec.queue.maxLength"},
		"strategy: Queue, scope: Cluster":                                    {"unknown field", "scope"},
		"strategy: Queue, groupByParams: [" + strings.Repeat("p", 254) + "]": {"spec.groupByParams[0]", "253"},
		"strategy: Cancel, capacity: {cpu: 1}":                               {"spec.capacity", "needs strategy Queue"},
		"strategy: Queue, capacity: {cpu: -1}":                               {"spec.capacity[cpu]", "must not be negative"},
		"strategy: Queue, capacity: {cpu: '1e-999999999'}":                   {"spec.capacity.cpu", "should match"},
		"strategy: Queue, capacity: {cpu: 1}, requests: '[1'":                {"spec.requests", "line 1, column 3"},
		"strategy: Queue, requests: '{}'":                                    {"spec.requests", "needs a capacity"},
		"strategy: Queue, queue: {priority: '1'}":                            {"spec.queue.priority", "needs order Priority"},
		"strategy: Queue, queue: {reserveAfter: 5us}":                        {"spec.queue.reserveAfter", "duration such as"},
		"strategy: Queue, queue: {fairShare: {weights: {a: -1}}}":            {"spec.queue.fairShare.weights.a", "greater than or equal to 1"},
		"strategy: Queue, groupByParams: ['a b']":                            {"spec.groupByParams[0]"},
		"strategy: Queue, message: " + strings.Repeat("é", 257):              {"spec.message", "256"},
		"strategy: Queue, limt: 2":                                           {"unknown field", "limt"},
	} {
		refusedByBoth(ControlManifest("bad", spec), want...)
	}
	refusedByBoth(ControlManifest(strings.Repeat("x", 64), ""), "at most 63")
	for spec, want := range map[string]string{
		"":                                 "no default strategy",
		"strategy: Cancel, scope: Cluster": "no tenant can cancel",
		"strategy: Queue, scope: Cluster, queue: {maxLength: 3}": "no tenant can cancel",
	} {
		refusedByBoth(strings.Replace(ControlManifest("bad", spec), "kind: ", "kind: Cluster", 1), want)
	}
	for _, spec := range []string{
		"", "strategy: Cancel, handoverTimeout: 0s", "strategy: Queue, queue: {timeout: 1h0.5m, maxLength: 0}",
		"strategy: Queue, groupByAnnotations: [Example.com/Key], groupByParams: [_a.b-c], message: " + strings.Repeat("é", 256),
		"strategy: Queue, capacity: {nvidia.com/gpu: 0, memory: 17179869184, cpu: '0.5'}, queue: {fairShare: {}, reserveAfter: 0s}",
	} {
		s.Create(ControlManifest("good", spec), "--dry-run=server")
		_, err := env.Run(t.Context(), ControlManifest("good", spec), "usher", "explain", "-f", "-")
		Must(t, err)
	}
}

func TestOnlyBypassChangesStampsOrStartsAHeldRun(t *testing.T) {
	s := space(t)
	user, operator := s.User("user", "edit"), s.User("operator", "edit", "usher-bypass")
	s.Control("one", "strategy: Queue, mode: Paused")
	s.Submit(PipelineRun("a"), PipelineRun("b"), PipelineRun("c"))
	s.AwaitHeld("c")

	s.Refused("", SetStatus("a", run.StatusNone, user), "usher queue a", "usher release", "bypass")
	for _, edit := range [][]string{
		{"label", v1alpha1.LabelHeld + "-"},
		{"label", v1alpha1.LabelReleased + "=true"},
		{"label", v1alpha1.LabelGroupPrefix + "one=other"},
		{"label", v1alpha1.LabelClusterGroupPrefix + "x=y"},
		{"annotate", v1alpha1.AnnotationArrived + "=2001-01-01T00:00:00Z"},
		{"annotate", v1alpha1.AnnotationCancelledBy + "=me"},
		{"annotate", v1alpha1.AnnotationReleasedBy + "=me"},
		{"annotate", v1alpha1.AnnotationHeldAtCreation + "=true"},
		{"annotate", v1alpha1.AnnotationAffinityPlan + "={}"},
	} {
		key, _, _ := strings.Cut(strings.TrimSuffix(edit[1], "-"), "=")
		s.Refused("", []string{edit[0], "pipelinerun", "a", edit[1], "--overwrite", user}, "only usher changes "+key, "create a new run")
		s.Kubectl(edit[0], "pipelinerun", "a", edit[1], "--overwrite", "--dry-run=server", operator)
	}
	s.Kubectl("label", "pipelinerun", "a", "mine=yes", user)
	s.Kubectl(SetStatus("b", run.Cancelled, user)...)
	s.Kubectl("delete", "pipelinerun", "c", user)
	s.Kubectl(SetStatus("a", run.StatusNone, operator)...)
	s.Await("a", Succeeded)
}

func TestWithdrawnCancelStartsNoHeldRun(t *testing.T) {
	s := env.Space(t, Strict)
	user := s.User("user", "edit")
	s.Submit(PipelineRun("parked").UserPending())
	s.Control("one", "strategy: Queue, mode: Paused")
	s.Submit(PipelineRun("held"))
	freezeTekton(t)

	s.Kubectl(SetStatus("held", run.Cancelled, user)...)
	s.Refused("", SetStatus("held", run.StatusNone, user), "usher holds this run")
	s.Await("held", toldToStop)
	s.Refused("", SetStatus("held", run.StatusNone, user), "usher holds this run")
	s.Kubectl(SetStatus("held", run.StoppedRunFinally, user)...)
	Same(t, "spec.status", s.Get("held").SpecStatus, run.Cancelled)

	s.Kubectl(SetStatus("parked", run.Cancelled, user)...)
	s.Kubectl(SetStatus("parked", run.StatusNone, user)...)
	Same(t, "whether the parked run is now held", s.Get("parked").Held(), true)
}

const savedRun = `
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: %s
  labels: {%s}
  annotations: {%s}
spec:
  %s
  pipelineSpec: {tasks: [{name: work, taskSpec: {steps: [{name: work, image: busybox, script: "true"}]}}]}
`

func TestApplyingAManifestAgainWorksAndChangesNoStamp(t *testing.T) {
	s := space(t)
	user := s.User("user", "edit")
	s.Control("one", "strategy: Queue, mode: Paused")
	var again []func()
	for i, apply := range [][]string{{"apply"}, {"apply", "--server-side"}} {
		clean, copied := fmt.Sprint("clean-", i), fmt.Sprint("copied-", i)
		for name, manifest := range map[string]string{
			clean: fmt.Sprintf(savedRun, clean, "app: shop", "note: x", ""),
			copied: fmt.Sprintf(savedRun, copied, `tekton.dev/ok-to-start: "true", concurrency.usher.tekton.dev/gone: abc`,
				`usher.tekton.dev/arrived: "2020-01-01T00:00:00Z", usher.tekton.dev/cancelled-by: long ago`, "status: PipelineRunPending"),
		} {
			_, err := s.Try(manifest, append(apply, "-f", "-", user)...)
			Must(t, err)
			first := s.Get(name)
			Same(t, name+"'s old cancel", first.Annotations[v1alpha1.AnnotationCancelledBy], "")
			Same(t, name+"'s old group", first.Labels[v1alpha1.LabelGroupPrefix+"gone"], "")
			again = append(again, func() {
				before := s.Get(name)
				_, err := s.Try(manifest, append(apply, "-f", "-", user)...)
				Must(t, err)
				after := s.Get(name)
				Same(t, name+"'s arrival", after.Annotations[v1alpha1.AnnotationArrived], first.Annotations[v1alpha1.AnnotationArrived])
				Same(t, "whether "+name+" is held", after.Held(), before.Held())
			})
		}
	}
	for _, apply := range again {
		apply()
	}
	// A replace conflicts with a write that Tekton makes at the same moment.
	replace := func(manifest string, args ...string) {
		Eventually(t, func() error {
			_, err := s.Try(manifest, append([]string{"replace", "-f", "-"}, args...)...)
			return err
		})
	}
	// Tekton v1.19 refuses a replace that drops its own label.
	replace(fmt.Sprintf(savedRun, "clean-0", "app: shop, tekton.dev/pipeline: clean-0", "note: x", ""), user)
	Same(t, "whether the replaced run is held", s.Get("clean-0").Held(), true)
	started := fmt.Sprintf(savedRun, "started", `tekton.dev/concurrency: "true", tekton.dev/pipeline: started`,
		`usher.tekton.dev/arrived: "2020-01-01T00:00:00Z"`, "")
	s.Create(started)
	replace(started)
	Same(t, "whether a started run's copy is held after an admin's replace", s.Get("started").Held(), true)

	s.Kubectl("delete", "cc", "one")
	for _, name := range []string{"clean-0", "copied-0", "clean-1", "copied-1"} {
		s.Await(name, Succeeded)
	}
	for _, apply := range again {
		apply()
	}
}

func TestRerunOfAFinishedRunIsGovernedAfresh(t *testing.T) {
	s := space(t)
	s.Control("one", "strategy: Queue")
	s.Submit(PipelineRun("original"))
	original := s.Await("original", Succeeded)
	s.Control("one", "strategy: Queue, mode: Paused")
	saved := s.Kubectl("get", "pipelinerun", "original", "-o", "yaml").Stdout
	s.Create(strings.Replace(saved, "\n  name: original\n", "\n  name: again\n", 1))
	s.AwaitHeld("again")
	again := s.Get("again")
	Same(t, "whether it counts as released", again.Released(), false)
	Same(t, "whether it arrived later", again.Arrived().After(original.Arrived()), true)
}

// The test makes tekton-kueue's writes: its webhook sets Pending and a label, and its controller clears the status until that holds.
func TestKueuesPendingIsLeftToKueue(t *testing.T) {
	s := space(t, Strict)
	user, kueue := s.User("user", "edit"), s.User("kueue", "edit")
	const labels = `tekton.dev/ok-to-start: "true", kueue.x-k8s.io/queue-name: q`
	arrived := fmt.Sprintf("%s: %q", v1alpha1.AnnotationArrived, run.ArrivalStamp(time.Now().Add(-5*time.Second)))
	for name, annotations := range map[string]string{"bare": "note: x", "stamped": arrived} {
		// A copy of a run that was cancelled while held, created and then applied again.
		for range 2 {
			_, err := s.Try(fmt.Sprintf(savedRun, name, labels, annotations, "status: PipelineRunPending"), "apply", "-f", "-", user)
			Must(t, err)
			// Tekton's first write drops kubectl's record of the last apply. In the middle of an apply, that gets it refused.
			seen := s.Await(name, seenByTekton)
			Same(t, "whether "+name+" is Pending, and not by usher", seen.UserPending(), true)
		}
	}

	t.Log("usher's limits apply once Kueue admits the run")
	s.Control("one", "strategy: Queue")
	s.Submit(PipelineRun("running").Long())
	s.AwaitPod("running")
	s.Kubectl(SetStatus("stamped", run.StatusNone, kueue)...)
	s.AwaitHeld("stamped")
	s.Refused("", SetStatus("stamped", run.StatusNone, kueue), "usher holds this run")
	s.EndPod("running")
	s.Await("stamped", Succeeded)
	Same(t, "whether the other is still Kueue's", s.Get("bare").UserPending(), true)
}

func TestLogsHoldNoParameters(t *testing.T) {
	s := space(t)
	s.Control("by-token", "strategy: Queue, groupByParams: [token]")
	s.Submit(PipelineRun("logged-run").Param("token=hunter2"))
	s.Await("logged-run", Succeeded)
	logs := env.Logs(t, "webhook") + env.Logs(t, "controller")
	if !strings.Contains(logs, "logged-run") || strings.Contains(logs, "hunter2") {
		t.Error("the logs should name the run, and not its parameter")
	}
}
