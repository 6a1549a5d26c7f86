package e2e_test

import (
	"testing"

	. "github.com/tekton-usher/usher/e2e/harness"
)

// The package lifecycle has the other ways to install, upgrade and remove usher.
func TestHeldRunOutlivesAnUpgradeAndIsFreedByTheUninstall(t *testing.T) {
	t.Cleanup(func() { env.Install(t, debugLogs...) })
	s := env.Holding(t)
	stop := env.Traffic(t)
	env.Install(t, "--set", "logLevel=info")
	stop()
	if !s.Get("held").Held() {
		t.Fatal("the upgrade has let the held run go")
	}
	env.Uninstall(t)
	s.Await("held", Succeeded)
}
