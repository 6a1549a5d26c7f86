package e2e_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/run"
)

func TestQueueOrders(t *testing.T) {
	t.Parallel()
	for order, want := range map[string][]string{"NewestFirst": {"c", "b", "a"}, "Priority": {"b", "c", "a"}} {
		t.Run(order, func(t *testing.T) {
			s := space(t)
			recorder := s.Record()
			s.Control("one", "strategy: Queue, mode: Paused")
			s.Submit(
				PipelineRun("a").Label("g=1").Annotate(v1alpha1.AnnotationPriority+"=-1"),
				PipelineRun("b").Label("g=1").Annotate(v1alpha1.AnnotationPriority+"=10"),
				PipelineRun("c").Label("g=1"))
			Contains(t, s.AwaitHeld("c"), "paused")
			s.Control("one", "strategy: Queue, queue: {order: "+order+"}")
			_, got := recorder.AwaitAllEnded(3).Peaks(ByLabel(run.PipelineRun, "g"))
			Same(t, "the order", fmt.Sprint(got["1"]), fmt.Sprint(want))
		})
	}
}

func TestQueueTimeoutCancelsAndWaitingCostsNoPipelineTimeout(t *testing.T) {
	s := space(t)
	s.Control("one", "strategy: Queue")
	s.Control("impatient", "selector: {matchLabels: {impatient: 'yes'}}, strategy: Queue, queue: {timeout: 15s}")
	short := PipelineRun("short")
	short.Spec.Timeouts = &pipelinev1.TimeoutFields{Pipeline: &metav1.Duration{Duration: 10 * time.Second}}
	s.Submit(PipelineRun("going").Long(), short, PipelineRun("impatient").Label("impatient=yes"))
	Contains(t, s.Await("impatient", Cancelled).Annotations[v1alpha1.AnnotationCancelledBy], "impatient", "timeout of 15s")
	Same(t, "whether short is still held, after more than its own timeout", s.Get("short").Held(), true)
	s.EndPod("going")

	// Tekton counts the timeout from the start time. Whether the run then makes it depends on the machine.
	freed, started := s.Await("going", Succeeded).Completed, s.Await("short", Finished).Started
	Must(t, Unless(!started.Before(freed), "short's timeout counts from %s, but it waited until %s", started, freed))
}

func TestRunBlockedInOneGroupHoldsUpNoOther(t *testing.T) {
	s := space(t)
	s.Control("per-app", "strategy: Queue, groupBy: [app]")
	s.Control("overall", "strategy: Queue, limit: 2")
	s.Submit(PipelineRun("a1").Long().Label("app=a"), PipelineRun("a2").Label("app=a"),
		PipelineRun("b1").Long().Label("app=b"), PipelineRun("c1").Label("app=c"))
	s.AwaitPod("b1")
	Contains(t, s.AwaitHeld("a2"), "waiting for a slot")
	Contains(t, s.AwaitHeld("c1"), "overall")
	s.EndPod("b1")
	s.Await("c1", Succeeded)
	Same(t, "whether a2 is held", s.Get("a2").Held(), true)
}

func TestGroupingByAParameterAndItsDefault(t *testing.T) {
	s := space(t, Strict)
	s.Create(`
apiVersion: tekton.dev/v1
kind: Pipeline
metadata: {name: deploy, labels: {tier: gold}}
spec:
  params: [{name: environment, default: staging}]
  tasks: [{name: work, taskSpec: {steps: [{name: work, image: busybox, script: "true"}]}}]
---
` + ControlManifest("per-environment", "selector: {matchLabels: {tier: gold}}, strategy: Queue, groupByParams: [environment]"))
	s.Submit(
		PipelineRun("default").Long().Pipeline("deploy"),
		PipelineRun("staging").Pipeline("deploy").Param("environment=staging"),
		PipelineRun("production").Pipeline("deploy").Param("environment=production"))
	s.Await("production", Succeeded)
	Contains(t, s.AwaitHeld("staging"), "environment=staging")
	s.EndPod("default")
	s.Await("staging", Succeeded)
}

// clusterControl creates one that selects the namespaces with the label test=name.
func clusterControl(t *testing.T, name, spec string) {
	t.Helper()
	manifest := strings.Replace(ControlManifest(name, "namespaceSelector: {matchLabels: {test: "+name+"}}, "+spec),
		"kind: ", "kind: Cluster", 1)
	_, err := env.Run(t.Context(), manifest, "kubectl", "create", "-f", "-")
	Must(t, err)
	t.Cleanup(func() { env.Exec(t, "kubectl", "delete", "ccc", name) })
	env.AwaitStatus(t, "", name, "observed", func(v1alpha1.ControlStatus) bool { return true })
}

func TestClusterControlTellsATenantNothingOfAnother(t *testing.T) {
	a := space(t, "test=shared")
	b, outside := env.Space(t, "test=shared"), env.Space(t)
	clusterControl(t, "shared", "strategy: Queue, scope: Cluster, groupBy: [secret]")
	a.Submit(PipelineRun("secret-run").Long(), PipelineRun("secret-other").Long().Label("secret=secret-value"))
	a.AwaitPod("secret-run")
	b.Submit(PipelineRun("mine"))
	Same(t, "whether a run outside the selector is held", outside.Submit(PipelineRun("free")).Held(), false)

	seen := b.AwaitHeld("mine")
	status := env.AwaitStatus(t, "", "shared", "counting", func(s v1alpha1.ControlStatus) bool { return s.Running == 2 && s.Waiting == 1 })
	Eventually(t, func() error {
		return Unless(b.Get("mine").Annotations[v1alpha1.AnnotationWaiting] != "", "the run has no line")
	})
	listing := b.Usher("queue", b.User("tenant", "view"))
	Contains(t, listing.Stdout, "waiting for a slot in ClusterConcurrencyControl shared")
	a.EndPod("secret-run")
	b.Await("mine", Succeeded)
	seen += fmt.Sprint(status, listing, b.AwaitEvent("mine", "Released"))
	if strings.Contains(seen, "secret-") || strings.Contains(seen, a.Name) {
		t.Errorf("the tenant can see another's runs in:\n%s", seen)
	}
}

func TestClusterControlGivesEachNamespaceItsOwnGroups(t *testing.T) {
	a := space(t, "test=each")
	b := env.Space(t, "test=each")
	clusterControl(t, "each", "strategy: Cancel")
	a.Submit(PipelineRun("old").Long())
	a.AwaitPod("old")
	b.Submit(PipelineRun("elsewhere"))
	b.Await("elsewhere", Succeeded)
	Same(t, "spec.status", a.Get("old").SpecStatus, run.StatusNone)
	a.Submit(PipelineRun("new"))
	a.Await("old", Cancelled)
}

func TestAuditReportsAndPauseFreezes(t *testing.T) {
	s := space(t)
	s.Control("newest", "strategy: Cancel, mode: Audit")
	s.Control("one", "strategy: Queue, mode: Audit")
	s.Submit(PipelineRun("old").Long())
	Same(t, "the labels of an audited run", len(s.Submit(PipelineRun("new").Long()).Labels), 0)
	Contains(t, s.AwaitEvent("old", "WouldCancel"), "newest", "new")
	Contains(t, s.AwaitEvent("new", "WouldHold"), "limit is 1")

	s.Control("newest", "strategy: Cancel, mode: Paused")
	s.Submit(PipelineRun("frozen"))
	Contains(t, s.AwaitHeld("frozen"), "paused")
	Same(t, "the old run's spec.status", s.Get("old").SpecStatus, run.StatusNone)
}

func TestHeldRunIsFreedWhateverHappensToItsControl(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*Space){
		"limit raised":       func(s *Space) { s.Control("one", "strategy: Queue, limit: 2") },
		"selector narrowed":  func(s *Space) { s.Control("one", "strategy: Queue, selector: {matchLabels: {a: b}}") },
		"set to Audit":       func(s *Space) { s.Control("one", "strategy: Queue, mode: Audit") },
		"control deleted":    func(s *Space) { s.Kubectl("delete", "cc", "one") },
		"namespace excluded": func(s *Space) { s.Kubectl("label", "namespace", s.Name, PlainTekton) },
		"runs pruned":        func(s *Space) { s.Kubectl("delete", "pipelinerun", "next", "going") },
	} {
		t.Run(name, func(t *testing.T) {
			s := space(t)
			s.Control("one", "strategy: Queue")
			s.Submit(PipelineRun("going").Long(), PipelineRun("next"), PipelineRun("held"))
			s.AwaitHeld("held")
			change(s)
			s.Await("held", Succeeded)
		})
	}
}

func TestHeldRunOutlivesAChangeOfTektonsDefaults(t *testing.T) {
	env.Needs(t, ImmutableSpec)
	s, plain := env.Space(t), env.Space(t, PlainTekton)
	s.Control("one", "strategy: Queue, mode: Paused")
	s.Submit(PipelineRun("held"), PipelineRun("cancelled"))
	plain.Submit(PipelineRun("parked").UserPending())
	Must(t, env.Configure(t.Context(), sandbox.TektonNamespace, "config-defaults", "default-pod-template",
		"priorityClassName: null\nenableServiceLinks: false"))
	refused := func() bool {
		output, _ := plain.Try("", SetStatus("parked", run.StatusNone, "--dry-run=server")...)
		return strings.Contains(output.Stderr, "only status updates are allowed")
	}
	defer func() {
		Must(t, env.Configure(t.Context(), sandbox.TektonNamespace, "config-defaults", "default-pod-template", ""))
		Eventually(t, func() error { return Unless(!refused(), "Tekton still has the changed defaults") })
	}()
	Eventually(t, func() error { return Unless(refused(), "plain Tekton still lets its run start") })

	s.Kubectl(SetStatus("cancelled", run.Cancelled, s.User("ci", "edit"))...)
	s.Kubectl("delete", "cc", "one")
	s.Await("held", Succeeded)
	s.Await("cancelled", Cancelled)
}

func TestStatusAnswersTheFirstQuestions(t *testing.T) {
	s := space(t)
	Contains(t, s.Create(ControlManifest("tasks", "strategy: Queue, runKind: TaskRun"), "--dry-run=server").Stderr,
		"not strict", v1alpha1.LabelStrict)
	Same(t, "the warning where the gate holds", s.Create(ControlManifest("one", "strategy: Queue, groupBy: [app]")).Stderr, "")
	s.AwaitControl("one", "observed", func(v1alpha1.ControlStatus) bool { return true })
	s.Submit(PipelineRun("a").Long().Label("app=shop"), PipelineRun("b").Label("app=shop"), PipelineRun("c").Long())
	status := s.AwaitControl("one", "counting", func(s v1alpha1.ControlStatus) bool { return s.Running == 2 && s.Waiting == 1 })
	Same(t, "Ready", meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady), true)
	Same(t, "the busiest group", status.Groups[0], v1alpha1.GroupStatus{
		Key: "app=shop", Hash: s.Get("a").Labels[v1alpha1.LabelGroupPrefix+"one"], Running: 1, Waiting: 1,
	})
	Same(t, "the missing keys", fmt.Sprint(status.MissingKeys), "[label app]")
	table := strings.Join(strings.Fields(s.Kubectl("get", "cc").Stdout), " ")
	Contains(t, table, "STRATEGY LIMIT RUNNING WAITING READY", "one Queue 1 2 1 True")
	Same(t, "the warnings in a strict namespace", env.Space(t, Strict).Create(ControlManifest("one", "strategy: Queue")).Stderr, "")
}

// setTektonVersion has pipelines-info name another version until the test ends. Tekton itself stays what it is.
func setTektonVersion(t *testing.T, version string) (restore func()) {
	t.Helper()
	_, installed, err := env.Module("tekton")
	Must(t, err)
	Must(t, env.Configure(t.Context(), sandbox.TektonNamespace, "pipelines-info", "version", version))
	return func() {
		Must(t, env.Configure(t.Context(), sandbox.TektonNamespace, "pipelines-info", "version", installed))
	}
}

func TestTaskRunControlOnAnOldTektonBreaksNoRun(t *testing.T) {
	defer setTektonVersion(t, "v1.10.0")()
	s := env.Space(t)
	s.Control("tasks", "strategy: Queue, runKind: TaskRun, mode: Paused")
	s.AwaitControl("tasks", "unsupported", func(s v1alpha1.ControlStatus) bool { return s.Conditions[0].Reason == "TaskRunsUnsupported" })
	Same(t, "whether the TaskRun is held", s.Submit(TaskRun("free")).Held(), false)
	s.Await("taskrun/free", Succeeded)
	Contains(t, s.Usher("doctor").Stdout, "FOUND controls", "v1.11")
}

// This Tekton labels as the backports do, so it can stand for one.
func TestInlineRunIsHeldByItsGenerateNameOnAnLTSRelease(t *testing.T) {
	env.Needs(t, GenerateNameLabel)
	defer setTektonVersion(t, "v1.9.4")()
	s := env.Space(t, Strict)
	s.Control("deploy", "selector: {matchLabels: {tekton.dev/pipeline: deploy}}, strategy: Queue, mode: Paused")
	Eventually(t, func() error {
		output, err := s.Try(ControlManifest("probe", "strategy: Queue, runKind: TaskRun"), "create", "-f", "-", "--dry-run=server")
		return errors.Join(err, Unless(strings.Contains(output.Stderr, "v1.11"), "the webhook has not seen the version"))
	})
	b := PipelineRun("")
	b.GenerateName = "deploy-"
	s.AwaitHeld(s.Submit(b).Name)
}

func TestRemotePipelineIsQueuedByItsName(t *testing.T) {
	s := space(t, Strict)
	server := env.AnyOrigin(t)
	s.Control("remote", "selector: {matchLabels: {tekton.dev/pipeline: remote}}, strategy: Queue")
	ref := server.Ref("$(params.file)")
	s.Submit(PipelineRun("first").Long().RemotePipeline(ref).Param("file=pipeline"))
	s.AwaitPod("first")
	s.Submit(PipelineRun("second").RemotePipeline(ref).Param("file=pipeline"))
	Eventually(t, func() error {
		return Unless(slices.ContainsFunc(s.Events("second", "Held"), func(why string) bool {
			return strings.Contains(why, "slot")
		}), "second does not wait for a slot")
	})
	Contains(t, s.Usher("queue", "second").Stdout, "waiting for a slot")
	// From here on, a second fetch could not succeed.
	Must(t, server.Set(t.Context(), origin.Refuse))
	s.EndPod("first")
	s.Await("second", Succeeded)
	Same(t, "the number of requests", len(List(s, resolutionapi.Requests)), 2)

	s.Submit(PipelineRun("broken").RemotePipeline(server.Ref("pipeline", "url=ftp://127.0.0.1/x")))
	Same(t, "the reason", s.Await("broken", Failed).Reason, "CouldntGetPipeline")
}
