// Package broken_test breaks an installation in each way that docs/emergencies.md lists. The doctor must name the fault,
// "helm test" must fail unless a tenant could have caused it, and the doctor's own command must repair it.
package broken_test

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cli/doctor"
	"github.com/tekton-usher/usher/internal/cli/uninstall"
)

var env *Cluster

const (
	ns    = sandbox.UsherNamespace
	rules = "webhook.usher.tekton.dev"
)

func TestMain(m *testing.M) {
	os.Exit(Main(m, &env, sandbox.Options{FastTekton: true}, func(ctx context.Context, c *Cluster) error { return c.InstallUsher(ctx) }))
}

func examine(t *testing.T) (report doctor.Report, code int) {
	t.Helper()
	output, _ := env.Run(t.Context(), "", "usher", "doctor", "-o", "json")
	Must(t, json.Unmarshal([]byte(output.Stdout), &report))
	return report, output.Code
}

func awaitFinding(t *testing.T, check, problem string) (finding doctor.Finding) {
	t.Helper()
	Eventually(t, func() error {
		report, code := examine(t)
		i := slices.IndexFunc(report.Findings, func(f doctor.Finding) bool { return f.Check == check && strings.Contains(f.Problem, problem) })
		if i >= 0 {
			finding = report.Findings[i]
		}
		return Unless(i >= 0 && code == 1, "want %q under %s; the doctor exits %d with %+v", problem, check, code, report.Findings)
	})
	return finding
}

func awaitHealth(t *testing.T) {
	t.Helper()
	Eventually(t, func() error {
		report, code := examine(t)
		return Unless(code == 0, "the doctor finds %+v", report.Findings)
	})
}

func helmTestPasses(t *testing.T) bool {
	t.Helper()
	_, err := env.Run(t.Context(), "", "helm", "test", "usher", "-n", ns, "--timeout=45s") // Its own pod may lack the image.
	return err == nil
}

func follow(t *testing.T, command string) {
	t.Helper()
	t.Log(command)
	_, err := env.Shell(t.Context(), command)
	Must(t, err)
}

func kubectl(args ...string) func(*testing.T) {
	return func(t *testing.T) {
		t.Helper()
		env.Exec(t, "kubectl", append([]string{"-n", ns}, args...)...)
	}
}

// upgrade does not wait, as a careless admin does not.
func upgrade(args ...string) func(*testing.T) {
	return func(t *testing.T) {
		t.Helper()
		env.Exec(t, "helm", append([]string{"upgrade", "usher", sandbox.Chart, "-n", ns, "--reuse-values", "--no-hooks"}, args...)...)
	}
}

var faults = []struct {
	name           string
	cause          func(*testing.T)
	check, problem string
	// onlyTheDoctor finds what takes a dry run in a tenant's namespace.
	onlyTheDoctor bool
}{
	{name: "new pods cannot pull their image", check: "pods", problem: "ImagePullBackOff", cause: func(t *testing.T) {
		t.Helper()
		env.WithholdImage("usher:never")
		upgrade("--set", "image.repository=usher,image.tag=never")(t)
	}},
	{name: "new pods fit on no node", check: "pods", problem: "fits on no node", cause: upgrade("--set", "webhook.nodeSelector.pool=none")},
	{name: "new pods crash", check: "pods", problem: "keeps exiting", cause: upgrade("--set", "resolution.backoff.initial=1h")},
	{
		name: "the controller is scaled to 0", check: "pods", problem: "scaled to 0",
		cause: kubectl("scale", "deployment/usher-controller", "--replicas=0"),
	},
	{name: "the webhook's Deployment is gone", check: "pods", problem: "does not exist", cause: kubectl("delete", "deployment/usher-webhook")},
	{name: "the Service is gone", check: "webhook", problem: "does not exist", cause: kubectl("delete", "service/usher-webhook")},
	{
		name: "the mutating rules are gone", check: "rules", problem: "no run is held",
		cause: kubectl("delete", "mutatingwebhookconfiguration", rules),
	},
	{
		name: "the validating rules are gone", check: "rules", problem: "anyone",
		cause: kubectl("delete", "validatingwebhookconfiguration", rules),
	},
	{
		name: "the gate is gone", check: "gate", problem: "binding does not exist",
		cause: kubectl("delete", "validatingadmissionpolicybinding", "usher-gate-controls"),
	},
	{name: "an uninstall was cut short", check: "rules", problem: "arrival.pipelineruns", cause: func(t *testing.T) {
		t.Helper()
		Must(t, uninstall.StopHolding(t.Context(), env.Client))
	}},
	{name: "a CRD is gone", check: "rules", problem: "lacks a CRD", cause: kubectl("delete", "crd", "clusterconcurrencycontrols.tekton.dev")},
	{
		name: "the namespaceSelector has a typo", check: "scope", problem: "selects no namespace",
		cause: upgrade("--set", "webhook.rules.pipelineRuns.namespaceSelector.matchLabels.teir=ci"),
	},
	{
		name: "both rules for runs are off", check: "scope", problem: "both off",
		cause: upgrade("--set", "webhook.rules.pipelineRuns.enabled=false,webhook.rules.taskRuns.enabled=false"),
	},
	{
		name: "a match condition fails to evaluate", check: "holding", problem: "no run would be held", onlyTheDoctor: true,
		cause: upgrade("--set-json",
			`webhook.rules.pipelineRuns.matchConditions=[{"name":"ci","expression":"object.metadata.labels.team != 'x'"}]`),
	},
	{
		name: "the objectSelector has a typo", check: "holding", problem: "selects none of the 1 PipelineRun", onlyTheDoctor: true,
		cause: upgrade("--set", "webhook.rules.pipelineRuns.objectSelector.matchLabels.teir=ci"),
	},
	{
		name: "a validating webhook is gone", check: "rules", problem: "stamps.pipelineruns",
		cause: kubectl("patch", "validatingwebhookconfiguration", rules, "--type=json", "-p", `[{"op":"remove","path":"/webhooks/1"}]`),
	},
	{
		name: "the controller has lost its role", check: "permissions", problem: "patch pipelineruns",
		cause: kubectl("delete", "clusterrolebinding", "usher-controller"),
	},
	{name: "Tekton's namespace is wrong", check: "tekton", problem: "no pipelines-info", cause: upgrade("--set", "tekton.namespace=tekton")},
	{name: "Tekton's account is wrong", check: "tekton", problem: "may not update", cause: upgrade("--set", "tekton.serviceAccount=tekton")},
}

func TestFaultIsNamedAndItsCommandRepairsIt(t *testing.T) {
	s := env.Space(t)
	s.Await(s.Submit(PipelineRun("earlier")).Name, Succeeded)
	s.Control("freeze", "strategy: Queue, mode: Paused")
	defer s.Kubectl("delete", "cc", "freeze")
	awaitHealth(t)
	Same(t, "whether helm test passes on a sound installation", helmTestPasses(t), true)
	for _, fault := range faults {
		t.Run(fault.name, func(t *testing.T) {
			fault.cause(t)
			finding := awaitFinding(t, fault.check, fault.problem)
			Same(t, "whether helm test passes", helmTestPasses(t), fault.onlyTheDoctor)
			follow(t, finding.Command)
			awaitHealth(t)
			admitted, err := PipelineRun("new").Create(t.Context(), env.Client.DryRun(), s.Name)
			Must(t, err)
			Same(t, "whether a new run is held", admitted.Held(), true)
		})
	}
	Same(t, "whether helm test passes at the end", helmTestPasses(t), true)
}

func TestSoundInstallationHasNoFinding(t *testing.T) {
	const rule = "webhook.rules.pipelineRuns."
	s := env.Space(t, "tier=ci")
	s.Control("one", "strategy: Queue, limit: 9")
	defer s.Kubectl("delete", "cc", "one")
	defer env.Install(t)
	tenant := s.User("tenant", "edit")
	for name, values := range map[string][]string{
		"selectors": {"--set", rule + "namespaceSelector.matchLabels.tier=ci," + rule + "objectSelector.matchLabels.a=b"},
		"condition": {"--set-json", rule + `matchConditions=[{"name":"ci","expression":"request.namespace == '` + s.Name + `'"}]`},
		"audit":     {"--set", "concurrency.mode=Audit"},
	} {
		t.Run(name, func(t *testing.T) {
			env.Install(t, values...)
			s.Submit(PipelineRun(name).Label("a=b").Long())
			defer s.Kubectl("delete", "pipelinerun", name)
			awaitHealth(t)
			Same(t, "whether helm test passes", helmTestPasses(t), true)
			Eventually(t, func() error {
				examined := s.Usher("doctor", tenant)
				return Unless(examined.Code == 0, "a tenant is told:\n%s", examined.Stdout)
			})
		})
	}
}

func TestUntrustedCertificate(t *testing.T) {
	up := env.Down(t, "controller") // It would inject the CA again.
	env.Exec(t, "kubectl", "patch", "mutatingwebhookconfiguration", rules, "--type=json",
		"-p", `[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]`)
	Contains(t, awaitFinding(t, "webhook", "x509").Remedy, "does not trust")
	awaitFinding(t, "rules", "another caBundle")
	awaitFinding(t, "leader", "no controller holds the lease")
	up()
	awaitHealth(t)
}

func TestRunsThatTheWebhookMissedOrThatCannotBeStarted(t *testing.T) {
	s := env.Space(t)
	s.Control("one", "strategy: Cancel")
	AwaitNextSecond()
	up := env.Down(t, "webhook")
	s.Submit(PipelineRun("missed").Long())
	up()
	awaitFinding(t, "queues", "never saw 1 running run")
	s.EndPod("missed")
	s.Await("missed", Succeeded)

	s.Curse("cursed")
	s.Submit(PipelineRun("cursed"))
	output, err := env.Shell(t.Context(), awaitFinding(t, "queues", "the controller has not started it").Command)
	Must(t, err)
	Contains(t, output.Stdout, "it is cursed")
	Same(t, "whether helm test passes beside a tenant's fault", helmTestPasses(t), true)
	s.Kubectl("delete", "validatingadmissionpolicybinding", s.Name)
	s.Await("cursed", Succeeded)
	awaitHealth(t)
}

func TestFullClaimQuotaBlocksASharedQueue(t *testing.T) {
	full, other := env.Space(t, Strict, "tier=shared"), env.Space(t, Strict, "tier=shared")
	full.Create(strings.Replace(ControlManifest("shared", "strategy: Queue, scope: Cluster, namespaceSelector: {matchLabels: {tier: shared}}"),
		"kind: ", "kind: Cluster", 1))
	full.Kubectl("create", "quota", "claims", "--hard=persistentvolumeclaims=1")
	full.Kubectl("wait", "quota/claims", "--for=jsonpath={.status.used.persistentvolumeclaims}=0")
	full.Await(full.Submit(PipelineRun("keeps-its-claim").Template("w")).Name, Succeeded)
	full.Submit(PipelineRun("idle").Template("w"), PipelineRun("next").Template("w"))
	other.Submit(PipelineRun("waits"))

	finding := awaitFinding(t, "queues", "because of ResourceQuota claims")
	Contains(t, finding.Remedy, "cancel pipelinerun/idle")
	follow(t, finding.Command)
	full.Kubectl(SetStatus("idle", "Cancelled")...)
	other.Await("waits", Succeeded)

	follow(t, awaitFinding(t, "queues", "the claims of finished runs").Command)
	full.Await("next", Succeeded)
	full.AwaitClaims(0) // A claim whose cleanup is under way would stay Terminating when the next test uninstalls usher.
	awaitHealth(t)
}

func TestControlsAndHeldRunsOutliveAnUninstall(t *testing.T) {
	s := env.Holding(t)
	env.Exec(t, "helm", "uninstall", "usher", "-n", ns, "--no-hooks", "--wait")
	defer env.Install(t)
	follow(t, awaitFinding(t, "usher", "held").Command)
	s.Await("held", Succeeded)
	Contains(t, s.Usher("doctor", s.User("tenant", "edit")).Stdout, "usher is not installed")
	follow(t, awaitFinding(t, "usher", "nothing enforces").Command)
	awaitHealth(t)
}
