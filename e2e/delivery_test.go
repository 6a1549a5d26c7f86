package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/history"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

// step is an inline task that lasts for its run's seconds, and quick one that ends at once.
const (
	step  = `taskSpec: {params: [{name: environment, default: staging}], steps: [{name: work, image: busybox, script: "true"}]}`
	quick = `taskSpec: {metadata: {annotations: {sandbox.usher.tekton.dev/task-seconds: "0.1"}}, ` +
		`params: [{name: environment, default: staging}], steps: [{name: work, image: busybox, script: "true"}]}`
)

func createPipeline(s *Space, name, labels, spec string) {
	s.Create(fmt.Sprintf("apiVersion: tekton.dev/v1\nkind: Pipeline\nmetadata: {name: %s, labels: {%s}}\nspec: {%s}\n", name, labels, spec))
}

// judge waits for n PipelineRuns to end, and has the checker look at their history. It returns the tasks in the order of their starts.
func judge(t *testing.T, recording Recording, n int) []string {
	t.Helper()
	// The cluster controls are those of other scenarios, for their own namespaces.
	h := slices.DeleteFunc(recording.AwaitAllEnded(n), func(e history.Event) bool { return e.Control != nil && e.Control.Namespace == "" })
	for _, violation := range h.Check(history.Terms{Lag: 5 * time.Second}) {
		t.Error(violation)
	}
	_, order := h.Peaks(func(r *run.Run) string { return string(r.Kind) })
	return order[string(run.TaskRun)]
}

func awaitHeldTask(s *Space, task string) string {
	s.AwaitEvent(task, "Held")
	return s.AwaitHeld("taskrun/" + task)
}

func TestRecipeLockSeveralTasks(t *testing.T) {
	env.Needs(t, PendingTaskRuns)
	s := space(t, Strict)
	recording := s.Record()
	recipe(s, "lock-several-tasks")
	createPipeline(s, "deliver", "", `tasks: [{name: build, `+step+`}, {name: deploy, runAfter: [build], `+step+`},
  {name: wait-for-dns, runAfter: [deploy], `+step+`}, {name: smoke-test, runAfter: [wait-for-dns], `+quick+`}],
  finally: [{name: roll-back, when: [{input: $(tasks.smoke-test.status), operator: in, values: [Failed]}], `+quick+`},
    {name: report, `+step+`}]`)
	s.Submit(PipelineRun("old").Pipeline("deliver").Long(), PipelineRun("new").Pipeline("deliver"))
	Contains(t, awaitHeldTask(s, "new-deploy"), "waiting for")
	s.AwaitPod("taskrun/old-build")
	Contains(t, s.Usher("queue").Stdout, "a slot per PipelineRun", "pipelinerun/old", "keeps its turn", "has yet to reach its task")

	s.EndPod("taskrun/old-build")
	s.EndPod("taskrun/old-deploy")
	s.AwaitPod("taskrun/old-wait-for-dns")
	Contains(t, s.Usher("queue").Stdout, "1 of 1 running, 1 waiting")
	s.EndPod("taskrun/old-wait-for-dns")
	// The slot is freed once the rollback is skipped, while the older run still reports.
	s.Await("new", Succeeded)
	s.EndPod("taskrun/old-report")
	locked := slices.DeleteFunc(judge(t, recording, 2), func(task string) bool {
		return !strings.Contains(task, "deploy") && !strings.Contains(task, "test")
	})
	Same(t, "the order", strings.Join(locked, " "), "old-deploy old-smoke-test new-deploy new-smoke-test")
}

func TestLocksInOppositeOrdersEndWithOneCancel(t *testing.T) {
	env.Needs(t, PendingTaskRuns)
	s := space(t, Strict)
	recording := s.Record()
	s.Control("env", "runKind: TaskRun, slotPer: PipelineRun, strategy: Queue, groupByParams: [environment], "+
		"selector: {matchLabels: {tekton.dev/memberOf: tasks}}")
	in := func(value string) string { return "params: [{name: environment, value: $(params." + value + ")}], " }
	createPipeline(s, "nested", "", `params: [{name: outer}, {name: inner}], finally: [{name: report, `+quick+`}], tasks: [
  {name: enter, `+in("outer")+step+`}, {name: inside, runAfter: [enter], `+in("inner")+quick+`},
  {name: leave, runAfter: [inside], `+in("outer")+quick+`}]`)
	s.Submit(PipelineRun("a").Pipeline("nested").Param("outer=x", "inner=z").Long(),
		PipelineRun("b").Pipeline("nested").Param("outer=z", "inner=x").Long())
	s.AwaitPod("b")
	s.EndPod("a")
	s.EndPod("b")
	Contains(t, s.AwaitEvent("b", "Deadlock"), "cancelled by usher", "the youngest")
	Contains(t, s.AwaitEvent("a", "Deadlock"), "PipelineRun b")
	s.Await("a", Succeeded)
	s.Await("b", Cancelled)
	s.Await("taskrun/b-report", Succeeded)
	judge(t, recording, 2)
}

func TestRecipeLockAPipelineThatIsCalledAsAChild(t *testing.T) {
	env.Needs(t, ChildPipelineRefs)
	enableChildPipelines(t)
	s := env.Space(t, Strict)
	recipe(s, "lock-a-pipeline")
	s.Control("pool", "strategy: Queue, limit: 4")
	createPipeline(s, "deploy", "example.com/pipeline: deploy",
		"params: [{name: environment, default: prod}], tasks: [{name: apply, "+step+"}]")
	ship := pipelinev1.PipelineTask{Name: "ship", PipelineRef: &pipelinev1.PipelineRef{Name: "deploy"}}
	release := func(name string) *Builder {
		b := PipelineRun(name).Long()
		b.Spec.PipelineSpec.Tasks[0] = ship
		return b
	}
	s.Submit(PipelineRun("direct").Pipeline("deploy").Long())
	s.AwaitPod("direct")
	s.Submit(release("a"), release("b"))
	s.AwaitEvent("a", "TaskHeld")
	s.AwaitEvent("b", "TaskHeld")
	Contains(t, s.Usher("queue").Stdout, "1 of 1 running, 2 waiting", "3 of 4 running")

	// Tekton cancels no child pipeline, so it would deploy after its release was called off.
	s.Kubectl(SetStatus("a", run.Cancelled)...)
	s.Await("a-ship", Cancelled)
	s.EndPod("direct")
	s.EndPod("b-ship")
	s.Await("b", Succeeded)
	Same(t, "the number of pods of the cancelled child", len(s.PodsOf("a-ship")), 0)
}

func TestChildOfACancelledRunKeepsTheLockUntilItsLastLockedTask(t *testing.T) {
	env.Needs(t, ChildPipelineRefs)
	env.Needs(t, PendingTaskRuns)
	enableChildPipelines(t)
	s := env.Space(t, Strict)
	recipe(s, "lock-several-tasks")
	createPipeline(s, "deliver", "", `tasks: [{name: deploy, `+step+`}, {name: wait-for-dns, runAfter: [deploy], `+step+`},
  {name: smoke-test, runAfter: [wait-for-dns], `+quick+`}]`)
	release := PipelineRun("a").Long()
	release.Spec.PipelineSpec.Tasks[0] = pipelinev1.PipelineTask{Name: "ship", PipelineRef: &pipelinev1.PipelineRef{Name: "deliver"}}
	s.Submit(release)
	s.AwaitPod("taskrun/a-ship-deploy")
	s.Submit(PipelineRun("b").Pipeline("deliver"))
	awaitHeldTask(s, "b-deploy")

	s.Kubectl(SetStatus("a", run.Cancelled)...)
	s.Await("a", Ended)
	s.EndPod("taskrun/a-ship-deploy")
	s.EndPod("taskrun/a-ship-wait-for-dns")
	last, next := s.Await("taskrun/a-ship-smoke-test", Succeeded), s.Await("taskrun/b-deploy", Succeeded)
	if next.Started.Before(last.Completed) {
		t.Errorf("the next run deploys at %s, and the child's last locked task ends at %s", next.Started, last.Completed)
	}
}

// asPodOf is a client with the token of a run's pod, whose account may create runs.
func asPodOf(t *testing.T, s *Space, name string) *kube.Client {
	t.Helper()
	pod := s.AwaitPod(name)
	_, _ = s.Try("", "create", "rolebinding", "steps", "--clusterrole=edit", "--serviceaccount="+s.Name+":default") // It may be there.
	bound := &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	token, err := s.Kube.CoreV1().ServiceAccounts(s.Name).CreateToken(t.Context(), "default",
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: bound}}, metav1.CreateOptions{})
	Must(t, err)
	config := rest.AnonymousClientConfig(s.Config)
	config.BearerToken = token.Status.Token
	client, err := kube.NewClient(config)
	Must(t, err)
	Eventually(t, func() error {
		_, err := cluster.PipelineRuns.List(t.Context(), client, s.Name)
		return err
	})
	return client
}

func TestRecipeLendToCreatedRuns(t *testing.T) {
	s := space(t, Strict)
	recording := s.Record()
	s.Control("releases", "strategy: Queue, limit: 2")
	of := func(kind, name string) *Builder {
		return PipelineRun(name).Long().Label("example.com/pipeline=" + kind)
	}
	s.Submit(of("release", "a"), of("release", "b"))
	for _, created := range [][]string{{"a", "sign-a1"}, {"a", "sign-a2"}, {"b", "sign-b"}} {
		_, err := of("sign", created[1]).Create(t.Context(), asPodOf(t, s, created[0]), s.Name)
		Must(t, err)
	}
	forged := of("sign", "forged").Annotate(v1alpha1.AnnotationCreatedBy + "=" + string(s.Get("sign-b").CreatedBy)).Seconds(0.1)
	forged.OwnerReferences = env.OwnedBy(s.Get("b"))
	s.Submit(forged)
	Eventually(t, func() error {
		found := s.Usher("doctor").Stdout
		return Unless(strings.Contains(found, `{"lend":true}`), "the doctor says:\n%s", found)
	})

	s.Kubectl("replace", "-f", "examples/lend-to-created-runs.yaml")
	s.AwaitPod("sign-a1")
	s.EndPod("sign-b")
	s.Await("sign-b", Succeeded)
	Same(t, "whether the second run of one creator is held", s.Get("sign-a2").Held(), true)
	s.EndPod("sign-a1")
	s.EndPod("sign-a2")
	Same(t, "whether the run with a forged creator and owner is held", s.Get("forged").Held(), true)
	s.EndPod("a")
	s.EndPod("b")
	judge(t, recording, 6)
}

func TestRecipeTestEnvironments(t *testing.T) {
	const slot = v1alpha1.AnnotationSlotPrefix + "environments"
	s := space(t, Strict)
	recording := s.Record()
	recipe(s, "test-environments")
	for i := range 6 {
		s.Submit(PipelineRun(fmt.Sprint("e2e-", i)).Long().Label("example.com/pipeline=e2e").Annotate(slot + "=qa1"))
	}
	for i := range 5 {
		Same(t, "the name on the pod", s.AwaitPod(fmt.Sprint("e2e-", i)).Annotations[slot], fmt.Sprint("qa", i+1))
	}
	s.Refused("", []string{"annotate", "pipelinerun", "e2e-0", "--overwrite", slot + "=qa2", s.User("tenant", "edit")},
		"only usher changes "+slot)
	Contains(t, s.Usher("queue").Stdout, "SLOT", "qa5", "one of 5 named slots")
	s.EndPod("e2e-2")
	Same(t, "the name that the next run gets", s.AwaitPod("e2e-5").Annotations[slot], "qa3")
	for _, i := range []int{0, 1, 3, 4, 5} {
		s.EndPod(fmt.Sprint("e2e-", i))
	}
	judge(t, recording, 6)
}

func TestRecipeFreeze(t *testing.T) {
	s := space(t, Strict)
	recording := s.Record()
	recipe(s, "freeze")
	s.AwaitControl("freeze", "showing its next pause", func(status v1alpha1.ControlStatus) bool { return status.Pause != nil })
	pauseUntil := func(until time.Time) {
		s.Kubectl("patch", "cc", "freeze", "--type=merge", "-p",
			fmt.Sprintf(`{"spec":{"pauses":[{"from":"2020-01-01T00:00:00Z","until":%q}]}}`, until.Format(time.RFC3339)))
	}
	pauseUntil(time.Date(2999, 1, 4, 7, 0, 0, 0, time.UTC))
	s.Submit(PipelineRun("a").Label("example.com/pipeline=deploy").Long(), PipelineRun("b").Label("example.com/pipeline=deploy"))
	Contains(t, s.AwaitHeld("a"), "is paused, until 2999-01-04 07:00 UTC", "Ask in #release")
	Contains(t, s.Usher("release", "b", "--dry-run").Stdout, "passes ConcurrencyControl freeze (all runs): paused until 2999-01-04 07:00 UTC")

	// Nothing but the clock ends this pause.
	until := time.Now().UTC().Add(6 * time.Second).Truncate(time.Second)
	pauseUntil(until)
	Same(t, "whether it started before the end", s.Await("b", Succeeded).Started.Before(until), false)
	s.EndPod("a")
	judge(t, recording, 2)
}

func TestHotfixGoesNextAndTheOlderRunIsNamed(t *testing.T) {
	s := space(t, Strict)
	recording := s.Record()
	recipe(s, "lock-a-pipeline")
	for _, name := range []string{"current", "older", "hotfix", "newer"} {
		s.Submit(PipelineRun(name).Long().Label("example.com/pipeline=deploy").Param("environment=prod"))
	}
	s.AwaitPod("current")
	s.AwaitHeld("newer")
	command := "usher cancel -n " + s.Name + " pipelinerun/older\n"
	Contains(t, s.Usher("release", "hotfix", "--dry-run").Stdout,
		"passes ConcurrencyControl deploy (environment=prod): 1 of 1 running, held by pipelinerun/current", command)
	Contains(t, s.Usher("release", "hotfix", "--next", s.User("tenant", "edit")).Stderr, `takes the verb "bypass"`)
	Contains(t, s.Usher("release", "hotfix", "--next").Stdout, "pipelinerun/hotfix put first", "still waits in ConcurrencyControl deploy",
		command)
	Eventually(t, func() error {
		line := s.Get("hotfix").Annotations[v1alpha1.AnnotationWaiting]
		return Unless(strings.HasPrefix(line, "position 1:"), "its line is %q", line)
	})
	s.EndPod("current")
	s.AwaitPod("hotfix")
	s.Exec(t, "usher", strings.Fields(command)[1:]...)
	s.Await("older", Cancelled)
	s.EndPod("hotfix")
	s.AwaitPod("newer")
	Contains(t, s.Usher("cancel", "newer").Stderr, "Nothing was cancelled")
	s.Exec(t, "usher", "cancel", "newer", "--started", "-n", s.Name)
	judge(t, recording, 4)
}

func TestLockOverTasksHoldsWhileTheWebhookIsDown(t *testing.T) {
	env.Needs(t, PendingTaskRuns)
	env.AwaitGate(t)
	s := env.Space(t)
	recording := s.Record()
	s.Control("env", "runKind: TaskRun, slotPer: PipelineRun, strategy: Queue, slots: [qa], "+
		"selector: {matchExpressions: [{key: tekton.dev/pipelineTask, operator: In, values: [deploy, test]}]}")
	createPipeline(s, "deliver", "", `tasks: [{name: build, `+quick+`}, {name: deploy, runAfter: [build], `+step+`},
  {name: test, runAfter: [deploy], `+quick+`}]`)
	s.Submit(PipelineRun("a").Pipeline("deliver").Long())
	s.AwaitPod("taskrun/a-deploy")

	up := env.Down(t, "webhook")
	s.Submit(PipelineRun("b").Pipeline("deliver"), TaskRun("unrelated"))
	Eventually(t, func() error {
		told := s.Kubectl("get", "events", "--field-selector=involvedObject.name=b").Stdout
		return Unless(strings.Contains(told, "usher's webhook has not seen it"), "Tekton's Events are:\n%s", told)
	})
	_, err := TaskRun("by-hand").Label(v1alpha1.LabelPipelineTask+"=deploy").Create(t.Context(), s.Client, s.Name)
	Contains(t, fmt.Sprint(err), "a concurrency control locks this TaskRun")
	s.EndPod("taskrun/a-deploy")
	up()
	order := slices.DeleteFunc(judge(t, recording, 2), func(task string) bool {
		return strings.HasSuffix(task, "build") || task == "unrelated"
	})
	Same(t, "the order", strings.Join(order, " "), "a-deploy a-test b-deploy b-test")
}

func TestMistakesInLocksAreRefusedByField(t *testing.T) {
	s := space(t)
	for spec, want := range map[string]string{
		"slots: [a, a]":        "spec.slots[1]: Duplicate value",
		"slots: [a], limit: 2": "spec.slots: Forbidden",
		"slotPer: PipelineRun": "spec.slotPer: Forbidden",
		`pauses: [{from: "2027-01-02T00:00:00Z", until: "2027-01-01T00:00:00Z"}]`: "spec.pauses[0].until",
		`pauses: [{schedule: "0 16 * * FRI"}]`:                                    "set either schedule and duration",
		`pauses: [{schedule: "0 16 * * FRY", duration: 1h}]`:                      "spec.pauses[0].schedule",
		`pauses: [{schedule: "@daily", duration: 1h, timeZone: Berlin}]`:          "spec.pauses[0].timeZone",
	} {
		s.Refused(ControlManifest("bad", "strategy: Queue, "+spec), []string{"create", "-f", "-"}, want)
	}
}
