package compat_test

import (
	"strings"
	"testing"

	"github.com/tekton-usher/usher/e2e/cases"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
)

func TestMissingAssistant(t *testing.T) {
	const ns = sandbox.UsherNamespace
	env := start(t, "v0.60", sandbox.Options{})
	Contains(t, env.Exec(t, "kubectl", "version").Stdout, "Server Version: v1.30.")
	Same(t, "whether Helm is newer than 3", env.HelmIsAtLeast(t, "v4.0"), false)
	hangs := func() (*Space, string) {
		s := env.Space(t)
		name := s.CreateOne(cases.SharedClaim)
		s.AwaitUnschedulable(name)
		return s, name
	}
	succeedsUnrepaired := func() {
		s := env.Space(t)
		name := s.CreateOne(cases.SharedClaim)
		s.Await(name, Succeeded)
		Same(t, "the number of repairs", len(s.Events(name+"-publish", "AffinityRepaired")), 0)
	}

	t.Log("install")
	before, stuck := hangs()
	env.Install(t)
	before.Await(stuck, Succeeded)
	succeedsUnrepaired()
	holding := env.Holding(t)

	stop := env.Traffic(t)
	for _, step := range []struct {
		helm     []string
		logLevel string
	}{
		{[]string{"upgrade", "usher", sandbox.Chart, "--reset-then-reuse-values", "--set", "logLevel=debug"}, "debug"},
		{[]string{"rollback", "usher"}, "info"},
	} {
		t.Log(step.helm[0])
		env.Exec(t, "helm", append(step.helm, "--namespace", ns, "--wait")...)
		env.AwaitRollout(t)
		Contains(t, strings.Join(env.Pods(t, "webhook")[0].Spec.Containers[0].Args, " "), "--log-level="+step.logLevel)
		succeedsUnrepaired()
		Same(t, "whether the run is still held", holding.Get("held").Held(), true)
	}
	stop()

	t.Log("uninstall, with a run that another policy keeps from being freed")
	cursed := env.Holding(t)
	cursed.Curse("held")
	Contains(t, env.Uninstall(t), "released 1 held run", "could not free "+cursed.Name+" pipelinerun/held", "it is cursed")
	holding.Await("held", Succeeded)
	hangs()
}
