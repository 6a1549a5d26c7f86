package lifecycle_test

import (
	"fmt"
	"strings"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/e2e/cases"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

func TestHelmTestPassesOnlyWhileAdmissionWorks(t *testing.T) {
	env.Exec(t, "helm", "test", "usher", "-n", ns)
	// Just after an install, the controls from an earlier one still say NotInstalled.
	Eventually(t, func() error {
		output, err := env.Run(t.Context(), "", "usher", "doctor")
		if err == nil {
			Contains(t, output.Stdout, "ok    webhook", "ok    certificate", "ok    leader")
		}
		return Unless(err == nil, "the doctor says:\n%s", output.Stdout)
	})
	env.Down(t, "webhook")
	output, err := env.Run(t.Context(), "", "helm", "test", "usher", "-n", ns)
	if err == nil {
		t.Error("helm test passes with no webhook")
	}
	if !env.HelmIsAtLeast(t, "v3.18") {
		output = env.Exec(t, "kubectl", "-n", ns, "logs", "usher-test")
	}
	Contains(t, output.Stdout+output.Stderr, "a dry run was not admitted", "scaled to 0")
}

func TestDrainCostsNoAdmission(t *testing.T) {
	defer env.Traffic(t)()
	pods := env.Pods(t, "webhook")
	if pods[0].Spec.NodeName == pods[1].Spec.NodeName {
		t.Error("both webhook replicas are on one node")
	}
	for _, pod := range pods {
		Eventually(t, func() error {
			return env.Kube.CoreV1().Pods(ns).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: pod.Name}})
		})
	}
	env.Scale(t, "webhook", 2)
}

func TestUpgradeUpdatesTheCRDsAndLosesNothing(t *testing.T) {
	s, ca := env.Holding(t), get(t, "secret/usher-tls", `{.data.ca\.key}`)
	const crd, columns = "crd/concurrencycontrols.tekton.dev", "{.spec.versions[0].additionalPrinterColumns}"
	// As an older release would have left it.
	env.Exec(t, "kubectl", "patch", crd, "--field-manager=helm", "--type=json", "-p",
		`[{"op":"remove","path":"/spec/versions/0/additionalPrinterColumns"}]`)
	stop := env.Traffic(t)
	env.Install(t, forcingConflicts(t, "--set", "logLevel=debug")...)
	stop()

	Contains(t, get(t, crd, columns), "Waiting")
	if get(t, "secret/usher-tls", `{.data.ca\.key}`) != ca || !s.Get("held").Held() {
		t.Error("the upgrade replaced the CA, or let the held run go")
	}
	s.Control("one", "strategy: Queue")
	s.Await("held", Succeeded)
}

func TestValuesReachTheServers(t *testing.T) {
	t.Cleanup(func() { env.Install(t) })
	orphans := env.Space(t, PlainTekton)
	Must(t, env.SetCoschedule(t.Context(), string(tekton.CoschedulePipelineRuns)))
	orphans.AwaitPod(orphans.Submit(PipelineRun("deleted").Long().Template("data")).Name)
	orphans.Kubectl("delete", "pipelinerun", "deleted")
	Must(t, env.SetCoschedule(t.Context(), string(tekton.CoscheduleWorkspaces)))

	excluded := env.Holding(t)
	env.Install(t, "--set", "volumes.cleanup=OnCompletion,volumes.deleteOrphans=true,resolution.budget=3s,resolution.backoff.initial=500ms",
		"--set-json", `resolution.patterns=[{"resolver":"http","match":"^requested URL '.*/gone\\.yaml' is not found$","class":"Permanent"}]`,
		"--set-json", `webhook.excludeNamespaces=["`+excluded.Name+`"]`,
		"--set-json", `webhook.rules.pipelineRuns.objectSelector={"matchExpressions":[{"key":"skip","operator":"DoesNotExist"}]}`,
		"--set-json", `webhook.rules.pipelineRuns.matchConditions=[{"name":"mine","expression":"object.metadata.name != 'unseen'"}]`)
	excluded.Await("held", Succeeded)
	excluded.AwaitControl("one", "excluded", func(s v1alpha1.ControlStatus) bool { return s.Conditions[0].Reason == "NamespaceExcluded" })

	s := env.Holding(t)
	if s.Submit(PipelineRun("skipped").Label("skip=yes")).Held() || s.Submit(PipelineRun("unseen")).Held() {
		t.Error("a run that the rules leave out is held")
	}
	s.Kubectl("delete", "cc", "one")
	s.Await(s.Submit(PipelineRun("cleaned").Template("data")).Name, Succeeded)
	s.AwaitClaims(0)

	server := env.StartOrigin(t, "http")
	s.Await(s.Submit(PipelineRun("gone").RemoteTask(Remote("http", "url="+server.URL()+"/gone.yaml"))).Name, Failed)
	if _, retried := List(s, resolutionapi.Requests)[0].Record(); retried {
		t.Error("the admin's pattern was not used")
	}
	Must(t, server.Set(t.Context(), origin.Refuse))
	Contains(t, s.Await(s.Submit(PipelineRun("down").RemoteTask(Remote("http", "url="+server.URL()))).Name, Failed).Message,
		"connection refused (usher gave up after")

	t.Log("with the controller dead, Tekton's own timeout is let through")
	if !env.Lacks(t, ResolutionTimeout) {
		Must(t, env.Configure(t.Context(), sandbox.TektonNamespace, "config-defaults", "default-maximum-resolution-timeout", "5s"))
	}
	up := env.Down(t, "controller")
	Contains(t, s.Await(s.Submit(PipelineRun("alone").RemoteTask(Remote("http", "url="+server.URL()))).Name, Failed).Message,
		"connection refused (usher gave up after 1 attempt)")
	up()
	Must(t, env.Configure(t.Context(), sandbox.TektonNamespace, "config-defaults", "default-maximum-resolution-timeout", ""))

	orphans.Kubectl("label", "namespace", orphans.Name, v1alpha1.LabelIgnore+"-")
	orphans.AwaitClaims(0)
	Eventually(t, func() error {
		bytes := env.Metric(t, "controller", "usher_claim_bytes_reclaimed_total")
		return Unless(bytes == 16<<20, "%v bytes are counted as reclaimed", bytes)
	})
}

func modes(mode string) []string {
	return []string{"--set", fmt.Sprintf("affinity.mode=%[1]s,concurrency.mode=%[1]s,volumes.mode=%[1]s,resolution.mode=%[1]s", mode)}
}

func TestAuditReportsAndChangesNothing(t *testing.T) {
	before, gated := env.Holding(t), atGate(t)
	env.Install(t, modes("Audit")...)
	gated.Await("missed", Succeeded)
	before.Await("held", Succeeded)

	s := env.Space(t, Strict)
	s.Create(strings.NewReplacer("generateName: function-", "name: stuck").Replace(cases.SharedClaim))
	s.Control("newest", "strategy: Cancel, selector: {matchLabels: {a: b}}")
	s.Submit(PipelineRun("old").Long().Label("a=b"))
	AwaitNextSecond()
	s.Submit(PipelineRun("new").Long().Label("a=b"),
		PipelineRun("claims").Template("data").Annotate(v1alpha1.AnnotationCleanup+"=OnCompletion"),
		PipelineRun("remote").RemoteTask(Remote("http", "url=http://127.0.0.1:9/task.yaml")))
	s.AwaitEvent("stuck-publish", "WouldRepairAffinity")
	s.AwaitEvent("old", "WouldCancel")
	s.AwaitEvent("claims", "WouldDeleteClaim")
	s.AwaitEvent("remote", "WouldRetryResolution")

	s.AwaitUnschedulable("stuck")
	s.Await("old", Started)
	s.Await("remote", Failed)
	s.AwaitClaims(2)
	if stamps := s.Kubectl("get", "pipelinerun", "new", "-o", "jsonpath={.metadata}").Stdout; strings.Contains(stamps, `"usher.tekton.dev/`) {
		t.Errorf("an audited run is stamped: %s", stamps)
	}
}

func TestDisablingConcernsFreesHeldRunsAndLeavesTheOthersWorking(t *testing.T) {
	env.Install(t)
	s := env.Holding(t)
	env.Install(t, append(modes("Disabled"), "--set", "affinity.mode=Enforce")...)
	Contains(t, s.Await("held", Succeeded).Annotations[v1alpha1.AnnotationReleasedBy], "disabled concurrency")
	s.AwaitControl("one", "idle", func(s v1alpha1.ControlStatus) bool { return s.Conditions[0].Reason == "NotInstalled" })
	s.Create(strings.NewReplacer("generateName: function-", "name: shared").Replace(cases.SharedClaim))
	s.Await("shared", Succeeded)
	if logs := env.Logs(t, "controller") + env.Logs(t, "webhook"); len(s.Events("shared-publish", "AffinityRepaired")) > 0 ||
		strings.Contains(logs, "forbidden") {
		t.Errorf("admission did not fix the run, or a server lacks a permission:\n%s", logs)
	}

	env.Install(t)
	s = env.Holding(t)
	env.Exec(t, "helm", "rollback", "usher", "-n", ns, "--wait")
	Contains(t, s.Await("held", Succeeded).Annotations[v1alpha1.AnnotationReleasedBy], "helm rollback")
}

func TestUninstallCancelsHeldRunsIfToldTo(t *testing.T) {
	env.Install(t, "--set", "concurrency.onUninstall=Cancel")
	s, gated := env.Holding(t), atGate(t)
	s.ForbidFalseSuccess()
	Contains(t, env.Uninstall(t), "cancelled 2 held runs")
	gated.Await("missed", Cancelled)
	checkNothingClaimsToGovern(t, s)
	Contains(t, s.Await("held", Cancelled).Annotations[v1alpha1.AnnotationCancelledBy], "helm uninstall")
}

func TestUninstallWithDeadPodsFreesWhatItCanAndListsTheRest(t *testing.T) {
	env.Install(t)
	stuck, emergency := env.Holding(t), env.Holding(t)
	// Only usher's webhook can get a run from before this change past Tekton.
	Must(t, env.Configure(t.Context(), sandbox.TektonNamespace, "config-defaults", "default-pod-template", "enableServiceLinks: false"))
	Eventually(t, func() error {
		output, _ := stuck.Try(cases.FlakyOrigin, "create", "-f", "-", "--dry-run=server", "-o", "yaml")
		return Unless(strings.Contains(output.Stdout, "enableServiceLinks"), "Tekton has not taken the new default")
	})
	emergency.Kubectl("delete", "pipelinerun", "held")
	emergency.Submit(PipelineRun("held"))
	env.Scale(t, "controller", 0)
	s := env.Space(t, Strict)
	s.Create(ControlManifest("one", "strategy: Queue"))
	s.Submit(PipelineRun("held"))
	unseen := env.Space(t)
	unseen.Create(ControlManifest("one", "strategy: Queue"))
	env.AwaitGate(t)
	env.Scale(t, "webhook", 0)
	unseen.Submit(PipelineRun("missed"))
	unseen.Await("missed", State{Name: "been resolved", Reached: func(r *run.Run) bool { return r.Resolved }})

	Contains(t, emergency.Usher("release", "--all").Stdout, "pipelinerun/held released")
	want := []string{"released 2 held runs", "could not free " + stuck.Name + " pipelinerun/held"}
	if env.Lacks(t, ImmutableSpec) {
		want = []string{"released 3 held runs"}
	}
	// Tekton's next try at the missed run may be minutes away. Here it could come first, and leave the hook nothing to free.
	controller := env.Process("tekton-controller")
	controller.Freeze()
	defer controller.Thaw()
	Contains(t, env.Uninstall(t), want...)
	controller.Thaw()
	s.Await("held", Succeeded)
	unseen.Await("missed", Succeeded)
	s.Kubectl("get", "cc", "one")
	s.Await(s.Submit(PipelineRun("afterwards")).Name, Succeeded)

	Must(t, env.Configure(t.Context(), sandbox.TektonNamespace, "config-defaults", "default-pod-template", ""))
	Eventually(t, func() error {
		_, err := env.Run(t.Context(), "", "usher", "release", "--all", "-A")
		return err
	})
	stuck.Await("held", Succeeded)
}
