// Package load_test holds the scenarios whose subject is time or load. They run one at a
// time, beside a Tekton with its default 20 requests a second and 2 workers.
package load_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/e2e/cases"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/run"
)

var env *Cluster

func TestMain(m *testing.M) {
	os.Exit(Main(m, &env, sandbox.Options{}, func(ctx context.Context, c *Cluster) error { return c.InstallUsher(ctx) }))
}

// The case gives "first" five seconds to live.
func TestSupersededRunIsCancelledEveryTime(t *testing.T) {
	for name, labels := range map[string][]string{"ordinary": nil, "strict": {Strict}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var spaces []*Space
			for range 20 {
				s := env.Space(t, labels...)
				s.Create(cases.SupersededRun)
				s.Await("first", State{Name: "been told to stop", Reached: func(r *run.Run) bool { return r.SpecStatus.Cancels() }})
				spaces = append(spaces, s)
			}
			for _, s := range spaces {
				s.Await("second", Succeeded)
				first := s.Await("first", Cancelled)
				Contains(t, first.Annotations[v1alpha1.AnnotationCancelledBy], "ConcurrencyControl lint", "superseded", "second")
				for _, pod := range s.PodsOf("first") {
					if pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == corev1.PodPending {
						t.Errorf("%s/%s is still %s", s.Name, pod.Name, pod.Status.Phase)
					}
				}
			}
		})
	}
}

func TestQueueHoldsItsLimitAndOrderUnderLoad(t *testing.T) {
	s := env.Space(t, Strict)
	recorder := s.Record()
	s.Create(ControlManifest("two", "strategy: Queue, limit: 2, groupBy: [g]"))
	want := map[string][]string{}
	for i := range 200 {
		name, group := fmt.Sprint("run-", i), fmt.Sprint(i%10)
		b := PipelineRun(name).Label("g=" + group)
		if i < 20 {
			b.Long() // So that every group is full, however slowly the rest arrive.
		}
		s.Submit(b)
		want[group] = append(want[group], name)
	}
	for i := range 20 {
		s.EndPod(fmt.Sprint("run-", i))
	}
	peaks, order := recorder.AwaitAllEnded(200).Peaks(ByLabel(run.PipelineRun, "g"))
	for group := range want {
		Same(t, "the peak of group "+group, peaks[group], 2)
	}
	if diff := cmp.Diff(want, order); diff != "" {
		t.Errorf("the order of starts (-want +got):\n%s", diff)
	}
	for _, r := range List(s, cluster.PipelineRuns) {
		Same(t, r.Name+"'s outcome", r.Outcome, run.Succeeded)
	}
}
