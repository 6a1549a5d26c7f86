package lifecycle_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/internal/config"
)

// enforce makes the writes of AKS's admissions enforcer, which passes over a configuration that opts out.
func enforce(t *testing.T) (edited int) {
	t.Helper()
	const added = `{"op":"add","path":"/webhooks/%d/namespaceSelector/matchExpressions/-","value":{"key":%q,"operator":"NotIn","values":[%q]}}`
	for _, kind := range []string{"mutatingwebhookconfiguration/", "validatingwebhookconfiguration/"} {
		object := kind + config.WebhookConfiguration
		if get(t, object, `{.metadata.annotations.admissions\.enforcer/disabled}`) == "true" {
			continue
		}
		var ops []string
		for i, selector := range strings.Fields(get(t, object, `{.webhooks[*].namespaceSelector}`)) {
			if selector == "{}" {
				ops = append(ops, fmt.Sprintf(`{"op":"add","path":"/webhooks/%d/namespaceSelector/matchExpressions","value":[]}`, i))
			}
			ops = append(ops, fmt.Sprintf(added, i, "kubernetes.azure.com/managedby", "aks"), fmt.Sprintf(added, i, "control-plane", "true"))
		}
		env.Exec(t, "kubectl", "patch", object, "--type=json", "--field-manager=admissionsenforcer", "-p", "["+strings.Join(ops, ",")+"]")
		edited++
	}
	return edited
}

func TestUpgradeOnAKS(t *testing.T) {
	env.Install(t, "--set-string", `webhook.configurationAnnotations.admissions\.enforcer/disabled=false`)
	Same(t, "the configurations that the enforcer edits where it may", enforce(t), 2)
	env.Install(t)
	Same(t, "the configurations that it edits by default", enforce(t), 0)

	t.Log("a rollback to before the enforcer's edits has to be forced")
	env.Exec(t, "helm", forcingConflicts(t, "rollback", "usher", "-n", ns, "--wait")...)
	Same(t, "the configurations that the enforcer edits after it", enforce(t), 2)
	env.Install(t)

	t.Log("a change to a selector that the enforcer owns has to be forced, once")
	env.Install(t, forcingConflicts(t, "--set", "webhook.excludeNamespaces={kube-system,other}")...)
	env.Install(t)
}

func TestWebhookOnAnotherPortAsOnFargate(t *testing.T) {
	env.Install(t, "--set", "webhook.port=10260")
	env.Exec(t, "helm", "test", "usher", "-n", ns)
	for _, pod := range env.Pods(t, "webhook") {
		if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", pod.Status.PodIP+":10250"); err == nil {
			t.Errorf("%s still listens on the kubelet's port", pod.Name)
			Must(t, conn.Close())
		}
	}
}

func TestAPIThatIsServedLaterTurnsItsConcernOn(t *testing.T) {
	serve := func(served bool) {
		for _, crd := range []string{"crd/concurrencycontrols.tekton.dev", "crd/resolutionrequests.resolution.tekton.dev"} {
			last := len(strings.Fields(get(t, crd, "{.spec.versions[*].name}"))) - 1
			env.Exec(t, "kubectl", "patch", crd, "--type=json", "-p",
				fmt.Sprintf(`[{"op":"add","path":"/spec/versions/%d/served","value":%t}]`, last, served))
		}
	}
	up := env.Down(t, "controller", "webhook")
	serve(false)
	up()
	Contains(t, env.Logs(t, "controller"), `"concern":"concurrency"`, `"concern":"resolution"`)
	serve(true)

	s, from := env.Space(t), env.AnyOrigin(t)
	Eventually(t, func() error {
		_, err := s.Try(ControlManifest("one", "strategy: Queue, mode: Paused"), "create", "-f", "-")
		return err
	})
	Eventually(t, func() error {
		r, err := PipelineRun("held").Create(t.Context(), env.Client.DryRun(), s.Name)
		return Unless(err == nil && r.Held(), "the webhook holds no run yet (%v)", err)
	})
	Must(t, from.Set(t.Context(), origin.Refuse))
	s.Submit(PipelineRun("remote").RemoteTask(from.Ref("task")))
	s.Kubectl("delete", "cc", "one")
	s.AwaitEvent("remote", "ResolutionRetried")
	Must(t, from.Set(t.Context(), origin.Healthy))
	s.Await("remote", Succeeded)
	Same(t, "the number of pods that restarted", len(env.Restarts(t)), 0)
}
