package e2e_test

import (
	"strings"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

func awaitLine(t *testing.T, s *Space, name, want string) {
	t.Helper()
	Eventually(t, func() error {
		line := s.Get(name).Annotations[v1alpha1.AnnotationWaiting]
		return Unless(line == want, "%s has the line %q; want %q", name, line, want)
	})
}

func wantNoLine(t *testing.T, r *run.Run) {
	t.Helper()
	if line, found := r.Annotations[v1alpha1.AnnotationWaiting]; found {
		t.Errorf("%s has the line %q", r.Name, line)
	}
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestTenantLearnsWhyAndWhereItsRunWaits(t *testing.T) {
	const tier = "example.com/tier=waiting"
	s, other := space(t, Strict, tier), env.Space(t, Strict, tier)
	clusterControl := func(name, spec string) {
		s.Create(strings.Replace(ControlManifest(name, "strategy: Queue, namespaceSelector: {matchLabels: {example.com/tier: waiting}}, "+spec),
			"kind: ", "kind: Cluster", 1))
		t.Cleanup(func() { s.Kubectl("delete", "ccc", name, "--ignore-not-found") })
	}
	clusterControl("builders", "scope: Cluster")
	other.Submit(PipelineRun("theirs").Long(), PipelineRun("x"), PipelineRun("y"), PipelineRun("z"))
	s.Submit(PipelineRun("mine"))
	const forSlot = "waiting for a slot in ClusterConcurrencyControl builders (all runs), whose limit is 1"
	awaitLine(t, s, "mine", "position 4-5: "+forSlot)

	tenant := s.User("tenant", "edit")
	Contains(t, s.Kubectl("describe", "pipelinerun", "mine", tenant).Stdout, "position 4-5")
	Contains(t, words(s.Usher("queue", "mine", tenant).Stdout), "pipelinerun/mine Waiting 4-5", forSlot)
	Contains(t, words(s.Usher("queue", "mine").Stdout), "1 of 1 running, 4 waiting; of these, other namespaces have 1 running and 3 waiting",
		"mine Waiting 4 ")

	env.Exec(t, "kubectl", "create", "clusterrolebinding", s.Name, "--clusterrole=usher-view", "--user=reads-controls")
	Contains(t, words(s.Usher("queue", "mine", s.User("reads-controls", "view")).Stdout), "you may not count their runs", "mine Waiting 4-5")

	clusterControl("freeze", "mode: Paused, message: 'Frozen until Monday. Ask in #releases.'")
	const frozen = "waiting while ClusterConcurrencyControl freeze is paused. The control says: Frozen until Monday. Ask in #releases."
	awaitLine(t, s, "mine", "position 1: "+frozen)
	Contains(t, s.Usher("queue", "mine", tenant).Stdout, frozen)

	other.Kubectl("delete", "pipelineruns", "--all")
	s.Kubectl("delete", "ccc", "freeze")
	wantNoLine(t, s.Await("mine", Succeeded))
	wantNoLine(t, s.Get("taskrun/mine-work"))
}

func TestLineGoesInTheWriteThatEndsTheHold(t *testing.T) {
	s := space(t, Strict)
	s.Control("freeze", "strategy: Queue, mode: Paused, groupBy: [tekton.dev/pipeline]")
	s.Submit(PipelineRun("cancelled"), PipelineRun("by-kubectl"), PipelineRun("by-usher"))
	beforeItsLine := s.Submit(PipelineRun("overtaken"))
	for _, name := range []string{"cancelled", "by-kubectl", "by-usher", "overtaken"} {
		awaitLine(t, s, name, "position 1: waiting while ConcurrencyControl freeze is paused")
	}
	for _, write := range [][]string{SetStatus("cancelled", run.Cancelled), SetStatus("by-kubectl", run.StatusNone)} {
		stored, err := run.Read([]byte(s.Kubectl(append(write, "-o", "json")...).Stdout))
		Must(t, err)
		wantNoLine(t, stored)
	}
	s.Usher("release", "by-usher")
	wantNoLine(t, s.Get("by-usher"))

	// The controller may decide on a release just before a line is stored. No webhook corrects its writes.
	release := concurrency.Release(beforeItsLine)
	release.SetAnnotation(v1alpha1.AnnotationReleasedBy, "admin")
	stored, err := cluster.Client{Kube: env.Client}.ChangeRun(t.Context(), beforeItsLine, release, beforeItsLine.Created)
	Must(t, err)
	wantNoLine(t, stored)
}

func TestPipelineRunSaysWhichTaskIsHeld(t *testing.T) {
	s := space(t, Strict)
	env.Needs(t, PendingTaskRuns)
	s.Control("heavy", "strategy: Queue, runKind: TaskRun")
	s.AwaitPod("taskrun/" + s.Submit(TaskRun("first").Long()).Name)
	s.Submit(PipelineRun("build"))
	const forSlot = "waiting for a slot in ConcurrencyControl heavy (all runs), whose limit is 1"
	Contains(t, s.AwaitEvent("build", "TaskHeld"), "task work is held by usher: "+forSlot)
	Contains(t, words(s.Usher("queue", "build").Stdout), "pipelinerun/build has 1 held task", "taskrun/build-work work Waiting 1", forSlot)

	awaitLine(t, s, "taskrun/build-work", "position 1: "+forSlot)
	s.Kubectl("patch", "taskrun", "build-work", "--type=merge", "-p", `{"spec":{"status":"TaskRunCancelled"}}`)
	awaitLine(t, s, "taskrun/build-work", "")
}
