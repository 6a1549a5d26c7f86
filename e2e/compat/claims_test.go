package compat_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Tekton v0.50 to v0.52 take a claim's finalizer off and then delete the claim. Kubernetes often puts it back in between.
func TestClaimsStayTerminating(t *testing.T) {
	const runs = 20
	env := start(t, "v0.51", sandbox.Options{})
	Must(t, env.SetCoschedule(t.Context(), string(tekton.CoschedulePipelineRuns)))
	play := func(s *Space) {
		tick := time.Tick(1500 * time.Millisecond)
		for i := range runs {
			s.Submit(PipelineRun(fmt.Sprint("run-", i)).Template("input").Template("output").MountAll())
			<-tick
		}
		for i := range runs {
			s.Await(fmt.Sprint("run-", i), Succeeded)
		}
	}

	before := env.Space(t)
	play(before)
	// The doctor calls a claim stuck once it has been Terminating for half a minute behind finished pods.
	var stuck int
	Eventually(t, func() error {
		stuck = strings.Count(before.Usher("doctor").Stdout, "stuck Terminating")
		left := len(List(before, volumeapi.Claims))
		return Unless(stuck == left, "%d claims are left, and %d are stuck", left, stuck)
	})
	if t.Logf("on plain Tekton, %d of %d claims stay Terminating", stuck, 2*runs); stuck == 0 {
		t.Fatal("the fault did not show")
	}

	env.Install(t)
	before.AwaitClaims(0)
	s := env.Space(t)
	play(s)
	s.AwaitClaims(0)
	for _, space := range []*Space{before, s} {
		Same(t, "the number of finished pods, which have the logs", len(space.PodsOf("run-0")), 1)
	}
}
