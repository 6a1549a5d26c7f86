package bench_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/tekton-usher/usher/e2e/harness"
)

const sharedQueue = `
apiVersion: tekton.dev/v1alpha1
kind: ClusterConcurrencyControl
metadata: {name: shared}
spec:
  namespaceSelector: {matchLabels: {queue: shared}}
  scope: Cluster
  strategy: Queue
  limit: 1
  capacity: {%s}
  requests: "{labels.token: 1, 'token-0': 1}"
  queue:
    order: Priority
    priority: "labels[?'relay'].hasValue() ? 1000 : 0"
    fairShare: {}
`

func BenchmarkSharedQueue(b *testing.B) {
	const waiting, shares, resources = 10_000, 200, 50
	env := start(b)
	s := env.Space(b, "queue=shared")
	addWork(b, env.Space(b))
	env.Process("tekton-controller").Freeze()
	s.Create(fmt.Sprintf(sharedQueue, numbered(resources, "token-%d: 9")))
	Eventually(b, func() error {
		r, err := PipelineRun("probe").Create(b.Context(), env.Client.DryRun(), s.Name)
		return Unless(err == nil && r.Held(), "usher does not hold runs yet (%v)", err)
	})
	// The relay's runs have the highest priority, so that the benchmark knows which one starts next.
	ours := newRelay(b, s, handovers, func(name string) *Builder { return PipelineRun(name).Label("token=token-2") })
	plain := newRelay(b, env.Space(b, PlainTekton), handovers, func(name string) *Builder { return PipelineRun(name).UserPending() })
	for range shares {
		original := env.Space(b, "queue=shared").Submit(PipelineRun("waits").Label("token=token-2"))
		storeCopies(b, env, original, waiting/shares-1, func(i int, manifest string) string {
			return strings.Replace(manifest, `"token-2"`, fmt.Sprintf(`"token-%d"`, 1+i%(resources-1)), 1)
		})
	}
	awaitHeld(b, env, waiting+handovers)
	compareWithOnePatch(b, "handover with 10,000 waiting in 200 shares", ours, plain)
	used := largest(b, env, "controller")
	judge("memory: controller with that queue", used.String(), "its limit of 512 MiB", used.peak < 512)
}
