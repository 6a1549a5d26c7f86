package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/run"
)

func TestFailedTasksPodCannotStartBesideTheNextRun(t *testing.T) {
	s := space(t, Strict)
	s.Control("deploy", "strategy: Queue")
	s.Submit(PipelineRun("first").Long().NeedsSecret("missing"), PipelineRun("second").Long())
	s.Await("first", Failed)
	s.Await("second", Started)
	Same(t, "the number of pods that the failed run has left", len(s.PodsOf("first")), 0)
}

func TestFailedTasksPodIsRemovedOnlyForItsSlotOrItsClaim(t *testing.T) {
	s := space(t)
	s.Submit(PipelineRun("kept").NeedsSecret("missing").Template("data"))
	s.Await("kept", Failed)
	left := len(s.PodsOf("kept"))
	s.Submit(PipelineRun("cleaned").NeedsSecret("missing").Template("data").Annotate(v1alpha1.AnnotationCleanup + "=OnCompletion"))
	s.Await("cleaned", Failed)
	s.AwaitEvent("cleaned", "ClaimDeleted")
	s.AwaitClaims(1)
	Same(t, "the number of pods of the run whose claim has gone", len(s.PodsOf("cleaned")), 0)
	Same(t, "the number of pods of the other", len(s.PodsOf("kept")), left)
}

func TestOrphanedWorkKeepsItsSlot(t *testing.T) {
	t.Parallel()
	for name, orphaned := range map[string][]string{
		"its TaskRun": {"pipelinerun/old"},
		"its pod":     {"pipelinerun/old", "taskrun/old-work"},
	} {
		t.Run(name, func(t *testing.T) {
			s := space(t, Strict)
			s.Control("one", "strategy: Queue, groupBy: [g]")
			s.Submit(PipelineRun("old").Long().Label("g=1"), PipelineRun("new").Label("g=1"),
				PipelineRun("yardstick").Long().Label("g=2"), PipelineRun("next").Label("g=2"))
			s.AwaitPod("old")
			s.AwaitPod("yardstick")
			for _, object := range orphaned {
				s.Kubectl("delete", object, "--cascade=orphan")
			}
			// A run that is deleted later, with its pod, frees its slot later than one with no work left would.
			s.Kubectl("delete", "pipelinerun", "yardstick")
			s.Await("next", Succeeded)
			Same(t, "whether the next run is held", s.Get("new").Held(), true)
			s.EndPod("old")
			s.Await("new", Succeeded)
		})
	}
}

func TestReplacingAControlByForceStartsNoRun(t *testing.T) {
	s := space(t, Strict)
	control := ControlManifest("one", "strategy: Queue")
	s.Control("one", "strategy: Queue")
	s.Submit(PipelineRun("running").Long())
	s.AwaitPod("running")
	for i := range 5 {
		s.Submit(PipelineRun(fmt.Sprint("held-", i)).Long())
	}
	s.AwaitHeld("held-4")
	for range 3 {
		_, err := s.Try(control, "replace", "--force", "-f", "-")
		Must(t, err)
	}
	s.AwaitControl("one", "counting one", func(status v1alpha1.ControlStatus) bool { return status.Running > 0 })
	for _, r := range List(s, cluster.PipelineRuns) {
		Same(t, "whether "+r.Name+" is held", r.Held(), strings.HasPrefix(r.Name, "held-"))
	}

	s.Kubectl("delete", "cc", "one")
	s.Await("held-4", Started)
}

func TestNewerRunSurvivesWithinOneSecondAndNoWebhook(t *testing.T) {
	s := env.Space(t)
	s.Control("newest", "strategy: Cancel, groupBy: [pr]")
	env.Down(t, "webhook")
	const pairs = 8
	for i := range pairs {
		label := fmt.Sprint("pr=", i)
		s.Submit(PipelineRun(fmt.Sprint("older-", i)).Long().Label(label), PipelineRun(fmt.Sprint("newer-", i)).Long().Label(label))
	}
	for i := range pairs {
		Eventually(t, func() error {
			older, newer := s.Get(fmt.Sprint("older-", i)), s.Get(fmt.Sprint("newer-", i))
			return Unless(older.SpecStatus.Cancels() || newer.SpecStatus.Cancels(), "neither run of pair %d is cancelled", i)
		})
		Same(t, fmt.Sprint("the spec.status of newer-", i), s.Get(fmt.Sprint("newer-", i)).SpecStatus, run.StatusNone)
	}
	s.Kubectl("delete", "pipelineruns", "--all")
}

func TestPodOfAnotherTenantTakesNoSlot(t *testing.T) {
	team, stranger := space(t, Strict, "team=pods"), env.Space(t)
	shared := ControlManifest(team.Name, "namespaceSelector: {matchLabels: {team: pods}}, strategy: Queue, scope: Cluster")
	team.Create(strings.Replace(shared, "kind: ", "kind: Cluster", 1))
	t.Cleanup(func() { team.Kubectl("delete", "ccc", team.Name) })
	label := v1alpha1.LabelClusterGroupPrefix + team.Name
	hash := team.Submit(PipelineRun("first").Long()).Labels[label]
	team.AwaitPod("first")

	// The garbage collector leaves alone a pod whose owner it cannot look up.
	stranger.Create(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata:
  name: copied
  labels: {%s: %q, tekton.dev/taskRun: task, tekton.dev/pipelineRun: run, tekton.dev/pipelineRunUID: run}
  annotations: {sandbox.usher.tekton.dev/seconds: "3000"}
  ownerReferences: [{apiVersion: tekton.dev/v9, kind: TaskRun, name: task, uid: task, controller: true}]
spec: {containers: [{name: work, image: busybox}], restartPolicy: Never}
`, label, hash), stranger.User("user", "edit"))
	team.Submit(PipelineRun("second"))
	team.EndPod("first")
	team.Await("second", Succeeded)
}
