package bench_test

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
)

const samplesEach = 100

func lockedSpace(b *testing.B, env *Cluster) *Space {
	b.Helper()
	s := env.Space(b)
	s.Control("lock", "strategy: Queue")
	return s
}

// BenchmarkIsolation times the handovers in one namespace while its neighbours misbehave, one after another.
func BenchmarkIsolation(b *testing.B) {
	env := start(b)
	neighbour := env.Space(b)
	addWork(b, neighbour)
	neighbour.Control("paused", "strategy: Queue, mode: Paused")
	env.Process("tekton-controller").Freeze()
	leader := leaderProcess(b, env)
	// Each measurement has a queue of its own, so that all are equally long.
	prepare := func() *relay {
		r := newRelay(b, lockedSpace(b, env), samplesEach, PipelineRun)
		settledWrites(b, env)
		settledLines(b, env)
		return r
	}
	// A sample of CPU time covers enough handovers to include a round of the announcer and the reporter.
	const batch = 20
	handOver := func(r *relay, meanwhile func()) (taken, cpu samples) {
		cpu = repeat(samplesEach/batch, func() time.Duration {
			before := cpuTime(b, leader)
			taken = append(taken, repeat(batch, func() time.Duration {
				meanwhile()
				return r.handOver()
			})...)
			return (cpuTime(b, leader) - before) / batch
		})
		return taken, cpu
	}
	measure := func(meanwhile func()) (taken, cpu samples) { return handOver(prepare(), meanwhile) }
	idle := func() samples {
		settledLines(b, env)
		return repeat(5, func() time.Duration {
			before := cpuTime(b, leader)
			time.Sleep(2 * time.Second)
			return cpuTime(b, leader) - before
		})
	}
	alone, cpuAlone := measure(func() {})
	idleAlone := idle()

	measureUncoveredNamespace(b, env)

	var stopHanging func()
	// The writes start to hang once the queue is filled, since they never settle.
	besideHang, _ := measure(sync.OnceFunc(func() { stopHanging = hangWrites(b, env) }))
	stopHanging()
	compare("handover beside a namespace whose writes hang / alone", besideHang, alone, 1.2)

	const withoutPipeline, waiting = 2000, 10_000
	storeQueue(b, neighbour, PipelineRun("orphan").Pipeline("deleted"), 1, withoutPipeline-1)
	awaitHeld(b, env, withoutPipeline)
	neighbour.Create("---\n{apiVersion: tekton.dev/v1, kind: Pipeline, metadata: {name: edited}, spec: {tasks: [{name: a, taskRef: " +
		"{name: a}}]}}")
	settledWrites(b, env)
	edits, readsBefore := 0, pipelineReads(b, env)
	besideEdits, _ := measure(func() {
		edits++
		labels := fmt.Appendf(nil, `{"metadata":{"labels":{"edit":"%d"}}}`, edits)
		edit := env.Kube.Discovery().RESTClient().Patch("application/merge-patch+json").
			AbsPath("/apis/tekton.dev/v1/namespaces", neighbour.Name, "pipelines/edited")
		Must(b, edit.Body(labels).Do(b.Context()).Error())
	})
	reads := pipelineReads(b, env) - readsBefore
	judge("100 edits of a Pipeline beside 2,000 runs that lack theirs", fmt.Sprint(reads, " reads"), "none", reads == 0)
	compare("handover beside those edits / alone", besideEdits, alone, 1.2)

	storeQueue(b, neighbour, PipelineRun("waits"), withoutPipeline+1, waiting-withoutPipeline-1)
	awaitHeld(b, env, waiting)
	besideQueue, cpuBesideQueue := measure(func() {})
	within("leader's CPU for a handover beside 10,000 waiting / alone", cpuBesideQueue, cpuAlone, 1.5)
	compare("handover beside 10,000 waiting / alone", besideQueue, alone, 1.2)
	within("leader's CPU in two idle seconds beside 10,000 waiting / alone", idle(), idleAlone, 1.5)

	// These have no lines yet, so usher is writing those at its full rate.
	const arrived = 3000
	r, crowded := prepare(), env.Space(b)
	crowded.Control("paused", "strategy: Queue, mode: Paused")
	storeCopies(b, env, crowded.Submit(PipelineRun("new")), arrived-1, func(_ int, manifest string) string {
		return strings.ReplaceAll(manifest, v1alpha1.AnnotationWaiting, "example.com/unused")
	})
	awaitHeld(b, env, waiting+arrived)
	_, cpuBesideArrivals := handOver(r, func() {})
	within("leader's CPU for a handover beside 3,000 that have just arrived / alone", cpuBesideArrivals, cpuAlone, 1.5)
}

func measureUncoveredNamespace(b *testing.B, env *Cluster) {
	b.Helper()
	passes := func() float64 {
		return env.Metric(b, "controller", `controller_runtime_reconcile_total{controller="concurrency"`)
	}
	s := env.Space(b)
	settledWrites(b, env)
	before := passes()
	for n := range samplesEach {
		s.Submit(PipelineRun(fmt.Sprint("run-", n)), TaskRun(fmt.Sprint("task-", n)))
	}
	settledWrites(b, env)
	caused := passes() - before
	judge("200 runs in a namespace that no control covers", fmt.Sprint(caused, " passes"), "none", before > 0 && caused == 0)
}

func pipelineReads(b *testing.B, env *Cluster) int {
	b.Helper()
	return sum(b, env.Exec(b, "kubectl", "get", "--raw", "/metrics").Stdout, "apiserver_request_total", `resource="pipelines"`, `verb="GET"`)
}

const hangingPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: hangs}
webhooks:
- name: hangs.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  clientConfig: {url: %q, caBundle: %s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
  rules: [{apiGroups: [tekton.dev], apiVersions: [v1], resources: [pipelineruns], operations: [UPDATE]}]
`

// hangWrites makes a namespace with 20 runs that have slots, and whose releases wait for a policy webhook that never answers.
func hangWrites(b *testing.B, env *Cluster) (stop func()) {
	b.Helper()
	var hanging atomic.Int64
	policy := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		hanging.Add(1)
		_, _ = io.Copy(io.Discard, r.Body) // Until then the server does not notice a client that has gone.
		<-r.Context().Done()
	}))
	s := env.Space(b)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: policy.Certificate().Raw})
	s.Create(fmt.Sprintf(hangingPolicy, policy.URL, base64.StdEncoding.EncodeToString(authority), s.Name))
	s.Control("wide", "strategy: Queue, mode: Paused")
	for n := range 20 {
		s.Submit(PipelineRun(fmt.Sprint("stuck-", n)))
	}
	s.Control("wide", "strategy: Queue, limit: 20")
	Eventually(b, func() error { return Unless(hanging.Load() > 0, "no write hangs") })
	return func() {
		Must(b, Unless(hanging.Load() > 2, "only %d writes have hung", hanging.Load()))
		s.Kubectl("delete", "validatingwebhookconfiguration/hangs")
		policy.CloseClientConnections()
		policy.Close()
		s.Kubectl("delete", "pipelineruns", "--all")
	}
}

// BenchmarkFailover mostly measures the lease, which lasts 12 seconds, and which a standby asks for every few.
func BenchmarkFailover(b *testing.B) {
	const kills, finished = 5, 20_000
	env := start(b)
	s := env.Space(b)
	addWork(b, s)
	s.Control("wide", "strategy: Queue, limit: 100")
	s.Submit(PipelineRun("finished"))
	original := s.Await("finished", Succeeded)
	Must(b, Unless(original.Released(), "usher has not released the run that is to be copied"))
	env.Process("tekton-controller").Freeze()
	r := newRelay(b, lockedSpace(b, env), 2*kills, PipelineRun)
	failOver := func() time.Duration {
		env.AwaitRollout(b)
		leaderProcess(b, env).Kill()
		return pause + r.handOver()
	}
	alone := repeat(kills, failOver)
	storeCopies(b, env, original, finished, nil)
	settledWrites(b, env)
	compare("killed leader to next release, with 20,000 finished runs / none", repeat(kills, failOver), alone, 1.2)
	note("memory: controller with those runs", "%s", largest(b, env, "controller"))
}
