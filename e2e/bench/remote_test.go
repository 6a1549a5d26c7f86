package bench_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
)

// firstPod returns how long a run takes from its create to its first pod's, and lets it end.
func firstPod(b *testing.B, s *Space, builder *Builder) time.Duration {
	b.Helper()
	pods, err := s.Kube.CoreV1().Pods(s.Name).
		Watch(b.Context(), metav1.ListOptions{LabelSelector: v1alpha1.LabelPipelineRun + "=" + builder.Name})
	Must(b, err)
	defer pods.Stop()
	began := time.Now()
	s.Submit(builder)
	<-pods.ResultChan()
	took := time.Since(began)
	s.Await(builder.Name, Succeeded)
	return took
}

// A control might select the run, so usher holds it and fetches its Pipeline, which turns out not to have the label.
func BenchmarkUngovernedRemoteRun(b *testing.B) {
	const runs = 20
	env := start(b)
	governed, plain := env.Space(b), env.Space(b, PlainTekton)
	governed.Control("deploy", "strategy: Queue, selector: {matchLabels: {example.com/pipeline: deploy}}")
	for _, resolver := range []string{"http", "git"} {
		origins := map[*Space]Origin{governed: env.StartOrigin(b, resolver), plain: env.StartOrigin(b, resolver)}
		taken := map[*Space]samples{}
		for n := range runs {
			for _, s := range []*Space{governed, plain} {
				taken[s] = append(taken[s], firstPod(b, s, PipelineRun(fmt.Sprint(resolver, "-", n)).RemotePipeline(origins[s].Ref("pipeline"))))
			}
		}
		what, ours, theirs := "ungoverned remote run ("+resolver+"): ", taken[governed], taken[plain]
		judge(what+"first pod, usher - plain Tekton",
			fmt.Sprintf("%s (%s) - %s (%s)", short(ours.median()), short(ours.quantile(0.99)), short(theirs.median()), short(theirs.quantile(0.99))),
			"at most 1s", ours.median()-theirs.median() <= time.Second)
		sent, plainSent := origins[governed].Requests(), origins[plain].Requests()
		// Tekton's resolver repeats some fetches by chance, and such counts differ by about the square root of their sum.
		noise := 2 * math.Sqrt(float64(max(sent+plainSent-2*runs, 0)))
		report(what+"requests to the origin", fmt.Sprintf("%d / %d", sent, plainSent), "no more",
			atMost(float64(sent), float64(sent)-noise, float64(plainSent)))
	}
}

// The API server evaluates the gate's policies once for each control, whenever Tekton creates a task.
func BenchmarkGate(b *testing.B) {
	const creates = 300
	env := start(b)
	env.AwaitGate(b)
	spaces := map[int]*Space{0: env.Space(b), 10: env.Space(b), 100: env.Space(b)}
	for n, s := range spaces {
		for i := range n {
			s.Create(ControlManifest(fmt.Sprint("app-", i), fmt.Sprintf("strategy: Queue, selector: {matchLabels: {app: app-%d}}", i)))
		}
	}
	asTekton, taken := env.AsTekton(b).DryRun(), map[int]samples{}
	task := env.TaskOf("root").Annotate(v1alpha1.AnnotationGate + "=open:root")
	for range creates {
		for n, s := range spaces {
			began := time.Now()
			_, err := task.Create(b.Context(), asTekton, s.Name)
			Must(b, err)
			taken[n] = append(taken[n], time.Since(began))
		}
	}
	note("gate: admitting a task beside 0, 10 and 100 controls", "%s, %s and %s",
		short(taken[0].median()), short(taken[10].median()), short(taken[100].median()))
}
