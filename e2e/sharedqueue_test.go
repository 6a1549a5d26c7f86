package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/run"
)

const priority = v1alpha1.AnnotationPriority + "="

// sharedRecipe applies a cluster control from examples/ to two new namespaces only, with some of its text replaced.
func sharedRecipe(t *testing.T, name string, replacements ...string) (a, b *Space) {
	t.Helper()
	manifest, err := os.ReadFile(filepath.Join(env.Root, "examples", name+".yaml"))
	Must(t, err)
	control, _, _ := strings.Cut(string(manifest), "\n---\n")
	return sharedControl(t, name, strings.NewReplacer(append(replacements, "tier: shared", "tier: "+name)...).Replace(control))
}

// sharedControl takes one that selects the namespaces of a tier, and makes two of those.
func sharedControl(t *testing.T, tier, manifest string) (a, b *Space) {
	t.Helper()
	a = space(t, Strict, "example.com/tier="+tier)
	b = env.Space(t, Strict, "example.com/tier="+tier)
	control := a.CreateOne(manifest)
	t.Cleanup(func() {
		a.Kubectl("delete", "pipelineruns", "--all", "--wait=false")
		a.Kubectl("delete", "ccc", control)
	})
	return a, b
}

func wantHeld(t *testing.T, s *Space, names ...string) {
	t.Helper()
	for _, name := range names {
		Same(t, "whether "+name+" is held", s.Get(name).Held(), true)
	}
}

func TestRecipeFairClusterLimit(t *testing.T) {
	flood, quiet := sharedRecipe(t, "fair-cluster-limit", "limit: 100", "limit: 2")
	for n := range 8 {
		flood.Submit(PipelineRun(fmt.Sprint("run-", n)).Long())
	}
	flood.AwaitPod("run-1")
	quiet.Submit(PipelineRun("newcomer").Long())
	quiet.AwaitHeld("newcomer")
	flood.EndPod("run-0")
	quiet.Await("newcomer", Started)
	wantHeld(t, flood, "run-2")
}

func TestRecipePriorityByEvent(t *testing.T) {
	a, b := sharedRecipe(t, "priority-by-event", "limit: 100", "limit: 1")
	a.AwaitPod(a.Submit(PipelineRun("running").Long()).Name)
	a.Submit(PipelineRun("pull-request").Annotate(priority+"999999"), PipelineRun("push").Long().Label(pac+"event-type=push"))
	b.Submit(PipelineRun("release").Long().Label("example.com/kind=release"))
	b.AwaitHeld("release")
	a.Kubectl("label", "pipelinerun", "pull-request", "example.com/kind=release", a.User("tenant", "edit"))
	Eventually(t, func() error {
		record := a.Get("pull-request").Annotations[v1alpha1.AnnotationQueueRecord]
		return Unless(strings.Contains(record, "ceiling"), "the edited run's record is %q", record)
	})
	a.EndPod("running")
	b.EndPod("release")
	a.Await("push", Started)
	wantHeld(t, a, "pull-request")
}

func TestPriorityCountsBesideAControlThatIsNeverFullAndUnderMaxLength(t *testing.T) {
	s := space(t, Strict)
	s.Control("a-wide", "strategy: Queue, limit: 100")
	s.Control("ranked", "strategy: Queue, queue: {order: Priority, maxLength: 2}")
	s.AwaitPod(s.Submit(PipelineRun("running").Long()).Name)
	s.Submit(PipelineRun("low").Annotate(priority+"1"), PipelineRun("hotfix").Long().Annotate(priority+"1000"))
	s.AwaitHeld("hotfix")
	s.Submit(PipelineRun("lowest"))
	Contains(t, s.Await("lowest", Cancelled).Annotations[v1alpha1.AnnotationCancelledBy], "maxLength", "hotfix has a higher priority")
	s.EndPod("running")
	s.Await("hotfix", Started)
	wantHeld(t, s, "low")
}

func TestRunUnderTwoLocksIsNotPassedForEver(t *testing.T) {
	s := space(t, Strict)
	s.Control("db", "strategy: Queue, selector: {matchLabels: {db: 'yes'}}")
	s.Control("deploy", "strategy: Queue, selector: {matchLabels: {deploy: 'yes'}}")
	s.Submit(PipelineRun("backup").Long().Label("db=yes"), PipelineRun("v1").Long().Label("db=yes", "deploy=yes"))
	s.Await(s.Submit(PipelineRun("passes").Label("deploy=yes")).Name, Succeeded)
	// Set earlier, so short a time could be up before the start that it counts from has been written.
	s.Control("deploy", "strategy: Queue, selector: {matchLabels: {deploy: 'yes'}}, queue: {reserveAfter: 1s}")
	Eventually(t, func() error {
		shown := s.Usher("queue", "v1").Stdout
		return Unless(strings.Contains(shown, "reserves its request, since a run ranked below it"), "usher queue says:\n%s", shown)
	})
	s.Submit(PipelineRun("v2").Label("deploy=yes"))
	Contains(t, s.AwaitHeld("v2"), "reserved")

	s.Control("deploy", "strategy: Queue, selector: {matchLabels: {deploy: 'yes'}}, queue: {reserveAfter: 0s}")
	wantHeld(t, s, "v2")
	s.EndPod("backup")
	s.Await("v1", Started)
	wantHeld(t, s, "v2")
	s.EndPod("v1")
	s.Await("v2", Succeeded)
}

func buildFor(name string, platforms ...string) *Builder {
	b := PipelineRun(name).Long()
	b.Spec.Params = pipelinev1.Params{
		{Name: "build-platforms", Value: pipelinev1.ParamValue{Type: pipelinev1.ParamTypeArray, ArrayVal: platforms}},
	}
	return b
}

func TestRecipeBuildersByPlatform(t *testing.T) {
	env.Needs(t, ObjectParams)
	a, b := sharedRecipe(t, "builders-by-platform", "linux/s390x: 4", "linux/s390x: 1, linux/ppc64le: 0")
	// A list of this length is kept whole only for the rules' sake.
	platforms := []string{"linux/arm64", "linux/s390x"}
	for n := range 40 {
		platforms = append(platforms, fmt.Sprint("unlimited/platform-", n))
	}
	a.AwaitPod(a.Submit(buildFor("both", platforms...)).Name)
	b.Submit(buildFor("mainframe", "linux/s390x"), buildFor("arm", "linux/arm64"), buildFor("power", "linux/ppc64le"))
	odd := buildFor("odd")
	odd.Spec.Params[0].Value = *pipelinev1.NewObject(map[string]string{"s390x": "yes"})
	b.Submit(odd)
	Contains(t, b.AwaitHeld("mainframe"), "1 of linux/s390x")
	Contains(t, b.AwaitHeld("power"), "the whole capacity is 0")
	Contains(t, b.AwaitEvent("odd", "RuleFailed"), "asks for nothing")
	env.AwaitStatus(t, "", "builders-by-platform", "counting", func(status v1alpha1.ControlStatus) bool {
		return fmt.Sprint(status.Resources) == "[{linux/arm64 2 20} {linux/ppc64le 0 0} {linux/s390x 1 1}]" && status.RuleFailures == 1
	})
	Contains(t, env.Exec(t, "usher", "queue", "-A").Stdout, "linux/arm64 2 of 20", "REQUESTS", "linux/s390x=1")

	tenant := a.User("tenant", "edit")
	a.Refused("", []string{"annotate", "pipelinerun", "both", v1alpha1.AnnotationQueueRecord + "-", tenant}, "only usher changes")
	a.EndPod("both")
	b.Await("mainframe", Started)
}

func TestRecipeWaitForQuota(t *testing.T) {
	full, other := sharedRecipe(t, "wait-for-quota", "limit: 100", "limit: 2")
	const byClass = "standard.storageclass.storage.k8s.io/persistentvolumeclaims"
	full.Kubectl("create", "quota", "claims", "--hard", byClass+"=1")
	Eventually(t, func() error {
		used := full.Kubectl("get", "quota", "claims", "-o", "jsonpath={.status.used}").Stdout
		return Unless(used != "", "the quota is not in force yet")
	})
	// Here a claim stays until its run is deleted.
	full.Submit(PipelineRun("first").Template("data"), PipelineRun("second").Template("data"), PipelineRun("third").Template("data"))
	Contains(t, full.AwaitHeld("second"), "ResourceQuota claims", byClass)
	full.Await("first", Succeeded)
	other.Submit(PipelineRun("a").Long(), PipelineRun("b"))
	other.Await("b", Succeeded)
	wantHeld(t, full, "second", "third")

	full.Kubectl("delete", "pipelinerun", "first")
	full.Await("second", Succeeded)
	wantHeld(t, full, "third")

	// The doctor's remedy is the recipe's setting.
	const cleanup = v1alpha1.AnnotationCleanup + "=OnCompletion"
	Eventually(t, func() error {
		got := full.Usher("doctor")
		return Unless(got.Code == 1 && strings.Contains(got.Stdout, "kubectl annotate namespace "+full.Name+" "+cleanup), "%s", got.Stdout)
	})
	full.Kubectl("annotate", "namespace", full.Name, cleanup)
	full.Await("third", Succeeded)
}

func TestFreezeUsesNoTimeoutAndAHotfixPassesOnlyTheFreeze(t *testing.T) {
	const timeout = 20 * time.Second
	s := space(t, Strict)
	operator := s.User("operator", "edit", "usher-bypass")
	s.Control("deploy", "strategy: Queue, queue: {reserveAfter: 0s}")
	s.AwaitPod(s.Submit(PipelineRun("running").Long()).Name)
	s.Control("freeze", fmt.Sprintf("strategy: Queue, limit: 9, mode: Paused, queue: {timeout: %s}", timeout))
	frozen := s.Submit(PipelineRun("frozen"))
	s.Submit(PipelineRun("hotfix").Label("urgent=yes"))
	s.AwaitHeld("hotfix")

	Contains(t, s.Usher("release", "hotfix", "--past", "freez", operator).Stderr, `there is no ConcurrencyControl "freez"`)
	released := s.Usher("release", "-l", "urgent=yes", "--control", "deploy", "--past", "freeze", operator)
	Contains(t, released.Stdout, "pipelinerun/hotfix released past cc/freeze\n", "passes ConcurrencyControl freeze", "pipelinerun/frozen")
	Contains(t, s.Usher("queue", "hotfix").Stdout, "waiting for a slot in ConcurrencyControl deploy")
	s.EndPod("running")
	s.Await("hotfix", Succeeded)

	Eventually(t, func() error {
		return Unless(time.Since(frozen.Arrived()) > timeout, "the freeze has not outlasted the timeout")
	})
	wantHeld(t, s, "frozen")
	s.Control("freeze", fmt.Sprintf("strategy: Queue, limit: 9, queue: {timeout: %s}", timeout))
	s.Await("frozen", Succeeded)
}

func TestRecipeFromKueueReportsInAudit(t *testing.T) {
	s, _ := sharedRecipe(t, "from-kueue", "linux-s390x: 72", "linux-s390x: 1")
	env.AwaitStatus(t, "", "pipelines", "observed", func(v1alpha1.ControlStatus) bool { return true })
	s.Submit(buildFor("first", "linux/s390x"))
	Same(t, "whether it is held", s.Submit(buildFor("second", "linux/s390x").Label(pac+"event-type=push")).Held(), false)
	Contains(t, s.AwaitEvent("second", "WouldHold"), "capacity of linux-s390x is 1", "priority 700")
}

func TestRecipeParallelTasks(t *testing.T) {
	env.Needs(t, PendingTaskRuns)
	s := space(t, Strict)
	recipe(s, "parallel-tasks")
	recorder := s.Record()
	s.Create(`
apiVersion: tekton.dev/v1
kind: Pipeline
metadata: {name: test-matrix, labels: {example.com/pipeline: test-matrix}}
spec:
  tasks:
  - name: test
    matrix: {params: [{name: shard, value: [a, b, c]}]}
    taskSpec: {params: [{name: shard}], steps: [{image: busybox, script: "true"}]}
`)
	s.Submit(PipelineRun("build").Long().Pipeline("test-matrix"))
	s.AwaitControl("parallel-tasks", "full", func(status v1alpha1.ControlStatus) bool { return status.Running == 2 && status.Waiting == 1 })
	for range 3 {
		s.EndPod("build")
	}
	peaks, _ := recorder.AwaitAllEnded(1).Peaks(func(r *run.Run) string { return string(r.Kind) })
	Same(t, "the peak", peaks[string(run.TaskRun)], 2)
}
