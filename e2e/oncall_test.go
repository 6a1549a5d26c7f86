package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
)

func TestStartedRunSaysHowLongItWaitedAndForWhat(t *testing.T) {
	s := space(t, Strict)
	s.Control("deploy", "strategy: Queue")
	s.Submit(PipelineRun("first").Long(), PipelineRun("second"), PipelineRun("by-hand"))
	s.AwaitControl("deploy", "counting", func(s v1alpha1.ControlStatus) bool { return s.Waiting == 2 })
	for _, name := range []string{"by-hand", "second"} {
		Eventually(t, func() error {
			return Unless(s.Get(name).Annotations[v1alpha1.AnnotationWaiting] != "", "%s has no line", name)
		})
	}
	Contains(t, strings.Join(strings.Fields(s.Kubectl("get", "cc").Stdout), " "), "deploy Queue 1 ")
	s.Usher("release", "by-hand")
	s.EndPod("first")
	for _, name := range []string{"by-hand", "second"} {
		Contains(t, s.Await(name, Succeeded).Annotations[v1alpha1.AnnotationWaited], "s for a slot in ConcurrencyControl deploy")
		Contains(t, s.Usher("queue", name).Stderr, "has finished: succeeded. It waited ")
	}
}

func TestQueueCommandFiltersAndSumsUp(t *testing.T) {
	s := queued(t)
	s.Control("wide", "strategy: Queue, limit: 9, groupByAnnotations: [app, example.com/"+strings.Repeat("x", 60)+"]")
	words := func(args ...string) string {
		return strings.Join(strings.Fields(s.Usher(append([]string{"queue"}, args...)...).Stdout), " ")
	}
	Contains(t, words("--summary"), "CONTROL GROUPS RUNNING WAITING LONGEST WAIT cc/deploy 2 2 3 ", "cc/wide 2 2 3 ")
	Contains(t, words("--control", "cc/wide"), "wide: app=shop, group ")
	Same(t, "whether another control is listed", strings.Contains(words("--control", "deploy"), "wide"), false)
	Contains(t, s.Usher("queue", "--control", "deplo").Stderr, `there is no control "deplo"`)
	s.Usher("cancel", "b2")
	Eventually(t, func() error {
		got := words("--waiting", "--control", "deploy")
		return Unless(strings.Contains(got, "app=shop") && !strings.Contains(got, "blog"), "--waiting lists %s", got)
	})
}

func TestCommandsSayThatRunsWaitInOtherNamespaces(t *testing.T) {
	busy, other := sharedControl(t, "one", `{apiVersion: tekton.dev/v1alpha1, kind: ClusterConcurrencyControl, metadata: {name: one},
  spec: {scope: Cluster, strategy: Queue, namespaceSelector: {matchLabels: {example.com/tier: one}}}}`)
	busy.Submit(PipelineRun("going").Long(), PipelineRun("a"), PipelineRun("b"))
	busy.AwaitHeld("b")
	for _, command := range [][]string{{"cancel", "--waiting"}, {"release", "--control"}} {
		got := other.Usher(append(command, "ccc/one")...)
		Contains(t, fmt.Sprint(got.Code, got.Stderr), "1No run is waiting here.", "holds 2 runs in other namespaces. Pass -A")
	}
	Contains(t, busy.Usher("queue", busy.User("tenant", "view")).Stdout, "Waiting in the cluster's queues (2 runs)")
}

func TestDoctorGivesCleanupItsTime(t *testing.T) {
	s := space(t)
	s.Submit(PipelineRun("build").Long().Template("data").Annotate(v1alpha1.AnnotationCleanup + "=OnCompletion"))
	s.EndPod("build")
	s.Await("build", Succeeded)
	got := s.Usher("doctor")
	Contains(t, got.Stdout, "ok    volumes")
}
