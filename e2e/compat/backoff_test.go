package compat_test

import (
	"net/http"
	"testing"
	"time"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/e2e/sandbox"
)

// With a backoff as large installations set it, the bundles resolver never reports a 503. Each of its fetches only times out.
func TestOutageBehindTheResolversBackoff(t *testing.T) {
	env := Own(t, sandbox.Options{})
	backoff := map[string]string{"backoff-duration": "15s", "backoff-factor": "2.0", "backoff-steps": "10", "backoff-cap": "15m"}
	for key, value := range backoff {
		Must(t, env.Configure(t.Context(), sandbox.ResolversNamespace, "bundleresolver-config", key, value))
	}
	env.Install(t)
	s, registry := env.Space(t), env.StartOrigin(t, "bundles")
	Must(t, registry.Set(t.Context(), http.StatusServiceUnavailable))
	s.Submit(PipelineRun("run").RemoteTask(registry.Ref("task")))
	Contains(t, s.AwaitEvent("run", "ResolutionWaiting"), "timeout")

	const restOfTheOutage = 4 * time.Minute
	time.Sleep(restOfTheOutage)
	Must(t, registry.Set(t.Context(), origin.Healthy))
	s.Await("run", Succeeded)
}
