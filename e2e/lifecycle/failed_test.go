package lifecycle_test

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
)

// giveUp runs Helm with a timeout that ends long before a pod could start.
func giveUp(t *testing.T, args ...string) {
	t.Helper()
	if _, err := env.Run(t.Context(), "", "helm", append(args, "-n", ns, "--wait", "--timeout=3s")...); err == nil {
		t.Fatalf("helm %s succeeded with an image that cannot be pulled", args[0])
	}
}

// interruptUninstall kills Helm while it waits for its hook. Unlike a timeout, that leaves the hook its permissions.
func interruptUninstall(t *testing.T) {
	t.Helper()
	ctx, kill := context.WithCancel(t.Context())
	var helm sync.WaitGroup
	defer helm.Wait()
	defer kill()
	helm.Go(func() { _, _ = env.Run(ctx, "", "helm", "uninstall", "usher", "-n", ns) })
	Eventually(t, func() error {
		_, err := env.Kube.BatchV1().Jobs(ns).Get(ctx, "usher-free-pre-delete", metav1.GetOptions{})
		return err
	})
	AwaitNextSecond()
}

func checkNothingClaimsToGovern(t *testing.T, s *Space) {
	t.Helper()
	ready := s.AwaitControl("one", "observed", func(v1alpha1.ControlStatus) bool { return true }).Conditions[0]
	Same(t, "the control's readiness", string(ready.Status)+" "+ready.Reason, "False NotInstalled")
	Same(t, "what is left", env.Exec(t, "kubectl", "-n", ns, "get", "lease/usher-controller",
		"configmap/usher-revision", "--ignore-not-found", "-o", "name").Stdout, "")
}

func TestLeftoverUninstallHookLeavesTheLiveInstallAlone(t *testing.T) {
	env.Install(t)
	s := env.Holding(t)
	push := env.WithholdImage("usher:not-pushed")
	giveUp(t, "upgrade", "usher", sandbox.Chart, "--reuse-values", "--set", "image.repository=usher,image.tag=not-pushed")
	interruptUninstall(t)
	env.Exec(t, "helm", "rollback", "usher", "-n", ns, "--wait")

	push()
	Eventually(t, func() error {
		ended := get(t, "pods", `{.items[?(@.metadata.labels.job-name=="usher-free-pre-delete")].status.phase}`)
		return Unless(strings.Contains(ended, "Failed") || strings.Contains(ended, "Succeeded"), "the hook's pods are %s", ended)
	})
	Same(t, "whether the run is still held", s.Get("held").Held(), true)
	Same(t, "whether a new run is held", s.Submit(PipelineRun("new")).Held(), true)
	Contains(t, env.Exec(t, "kubectl", "-n", ns, "logs", "-l", "job-name=usher-free-pre-delete").Stdout, "belongs to an earlier revision")

	t.Log("the next uninstall works, even while usher's own pods hang")
	for _, pod := range append(env.Pods(t, "webhook"), env.Pods(t, "controller")...) {
		process := env.PodProcess(ns, pod.Name)
		process.Freeze()
		defer process.Thaw()
	}
	env.Exec(t, "helm", "uninstall", "usher", "-n", ns)
	s.Await("held", Succeeded)
	checkNothingClaimsToGovern(t, s)
}

var indentedCommands = regexp.MustCompile(`(?s)removes usher without it:\n\n(.*)`)

func TestWayOutWhenTheImageCannotBePulled(t *testing.T) {
	steps := section(t, "install.md", "If the image cannot be pulled", 2)
	repair, remove := steps[0], steps[1]
	env.Install(t)
	s := env.Holding(t)
	env.WithholdImage("usher:never")
	breakIt := func() {
		giveUp(t, "upgrade", "usher", sandbox.Chart, "--reuse-values", "--set", "image.repository=usher,image.tag=never,hooks.deadlineSeconds=5")
		giveUp(t, "uninstall", "usher")
	}
	breakIt()
	env.Exec(t, "kubectl", "-n", ns, "wait", "job/usher-free-pre-delete", "--for=condition=Failed", "--timeout", Patience.String())
	follow(t, repair)
	env.AwaitRollout(t)
	Same(t, "whether a new run is held", s.Submit(PipelineRun("new")).Held(), true)

	breakIt()
	// As after a first install, no pod works. kubectl could wait for ever, for a ReplicaSet that is back under the same name.
	env.Exec(t, "kubectl", "-n", ns, "delete", "replicasets", "--all", "--wait=false")
	Eventually(t, func() error {
		isRunning := func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }
		return Unless(!slices.ContainsFunc(slices.Concat(env.Pods(t, "webhook"), env.Pods(t, "controller")), isRunning), "a pod still runs")
	})
	if _, err := PipelineRun("refused").Create(t.Context(), env.Client, s.Name); err == nil {
		t.Error("a strict namespace admits a run with no webhook")
	}
	notes := indentedCommands.FindStringSubmatch(env.Exec(t, "helm", "get", "notes", "usher", "-n", ns).Stdout)[1]
	Same(t, "the steps in the chart's notes", strings.Join(strings.Fields(notes), " "), strings.Join(strings.Fields(remove), " "))
	follow(t, remove)
	s.Await("held", Succeeded)
	s.Await(s.Submit(PipelineRun("afterwards")).Name, Succeeded)
	checkNothingClaimsToGovern(t, s)
	env.AwaitRemoved(t)
	env.Install(t)
}
