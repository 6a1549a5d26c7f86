package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/run"
)

// rerun has all the stamps of an earlier run.
func rerun(name string, original *run.Run) *Builder {
	b := PipelineRun(name).Long()
	for key, value := range original.Labels {
		b.Label(key + "=" + value)
	}
	for key, value := range original.Annotations {
		b.Annotate(key + "=" + value)
	}
	return b
}

func TestLockHoldsWhileTheWebhookIsDown(t *testing.T) {
	lock, fleeting, newest, copies := env.Space(t), env.Space(t), env.Space(t), env.Space(t)
	ref := inGit(t, deployLabel).Ref("pipeline")
	deploy := func(name string) *Builder { return PipelineRun(name).Long().RemotePipeline(ref) }
	lock.Control("deploy", readmeLock)
	lock.Submit(deploy("going"), deploy("held"))
	fleeting.Control("one", "strategy: Queue")
	fleeting.Submit(PipelineRun("going").Long())
	newest.Control("newest", "strategy: Cancel")
	newest.Await(newest.Submit(PipelineRun("original")).Name, Succeeded)
	AwaitNextSecond()
	newest.Submit(PipelineRun("older").Long())
	copies.Control("one", "strategy: Queue")
	copies.Await(copies.Submit(PipelineRun("original")).Name, Succeeded)
	copies.Submit(PipelineRun("going").Long(), PipelineRun("held").Long())
	newest.AwaitPod("older")
	awaitSlotWait(t, lock, "held")
	env.AwaitGate(t)
	env.Down(t, "webhook")

	lock.Submit(deploy("missed"), deploy("missed-too"), deploy("staging").Param("environment=staging"), PipelineRun("ungoverned"))
	impatient := PipelineRun("impatient").Long()
	impatient.Spec.Timeouts = &pipelinev1.TimeoutFields{Pipeline: &metav1.Duration{Duration: 20 * time.Second}}
	matrix, shards := PipelineRun("matrix").Matrix(3), 3
	if env.Lacks(t, Matrices) {
		matrix, shards = PipelineRun("matrix"), 1
	}
	fleeting.Submit(PipelineRun("cancelled").Finally(), PipelineRun("by-hand"), impatient, matrix)
	newest.Submit(rerun("rerun", newest.Get("original")).Long())
	copies.Submit(rerun("rerun", copies.Get("original")).Long())

	t.Log("the README's lock holds, in order, and holds up nothing else")
	lock.Await("ungoverned", Succeeded)
	lock.AwaitPod("staging")
	awaitSlotWait(t, lock, "missed")
	Contains(t, lock.Usher("queue", "missed").Stdout, "waiting for a slot")
	runInTurn(t, lock, "going", "held", "missed", "missed-too")

	t.Log("a copy's stamps do not count")
	newest.Await("older", Cancelled)
	Same(t, "the spec.status of the rerun", newest.Get("rerun").SpecStatus, run.StatusNone)
	runInTurn(t, copies, "going", "held", "rerun")

	t.Log("a run at the gate can be cancelled and released")
	awaitSlotWait(t, fleeting, "cancelled")
	fleeting.Kubectl(SetStatus("cancelled", run.CancelledRunFinally)...)
	fleeting.Await("cancelled", Cancelled)
	Same(t, "the number of the cancelled run's pods", len(fleeting.PodsOf("cancelled")), 0)
	Contains(t, fleeting.Usher("release", "by-hand").Stdout, "pipelinerun/by-hand released\n")
	fleeting.Await("by-hand", Succeeded)

	t.Log("its wait uses none of its timeout, and its matrix is whole")
	Eventually(t, func() error {
		return Unless(time.Since(fleeting.Get("impatient").Created) > 25*time.Second, "its timeout has not passed yet")
	})
	runInTurn(t, fleeting, "going", "impatient")
	fleeting.Await("matrix", Succeeded)
	Same(t, "the number of the matrix's pods", len(fleeting.PodsOf("matrix")), shards)
}

func TestClusterLimitHoldsWhileTheWebhookHangs(t *testing.T) {
	s, outside := env.Space(t, "team=hanging"), env.Space(t)
	control := ControlManifest(s.Name,
		"namespaceSelector: {matchExpressions: [{key: team, operator: In, values: [hanging]}]}, strategy: Queue")
	s.Create(strings.Replace(control, "kind: ", "kind: Cluster", 1))
	t.Cleanup(func() { s.Kubectl("delete", "ccc", s.Name) })
	env.AwaitGate(t)
	env.Freeze(t, "webhook")
	s.Submit(PipelineRun("first").Long(), PipelineRun("second").Long())
	outside.Submit(PipelineRun("free"))
	runInTurn(t, s, "first", "second")
	outside.Await("free", Succeeded)
}

func TestOnlyRunsThatAQueueSelectsWaitWhileAllOfUsherIsDown(t *testing.T) {
	s, ignored := env.Space(t), env.Space(t, PlainTekton)
	s.Control("deploy", readmeLock)
	s.Control("audit", "strategy: Queue, mode: Audit")
	s.Control("newest", "selector: {matchLabels: {app: shop}}")
	ignored.Create(ControlManifest("all", "strategy: Queue"))
	env.AwaitGate(t)
	up := env.Down(t, "controller", "webhook")
	deploy := func(name string) *Builder { return PipelineRun(name).Long().Label("example.com/pipeline=deploy") }
	s.Submit(deploy("emergency"), deploy("first").Param("environment=prod"))
	AwaitNextSecond()
	s.Submit(deploy("second").Param("environment=prod"), PipelineRun("other").Label("app=shop"))
	// Only its task has the control's label, so it waits at the gate although no control selects it.
	lookalike := PipelineRun("lookalike")
	lookalike.Spec.PipelineSpec.Tasks[0].TaskSpec.Metadata.Labels = map[string]string{"example.com/pipeline": "deploy"}
	s.Submit(lookalike)
	ignored.Await(ignored.Submit(PipelineRun("plain")).Name, Succeeded)
	s.Await("other", Succeeded)
	for _, task := range List(s, cluster.TaskRuns) {
		Same(t, "the run of task "+task.Name, task.Labels[v1alpha1.LabelPipelineRun], "other")
	}

	Contains(t, s.Usher("release", "--all", "--dry-run").Stdout, "pipelinerun/emergency released", "pipelinerun/second released")
	s.Usher("release", "emergency")
	s.EndPod("emergency")
	up()
	s.Await("lookalike", Succeeded)
	runInTurn(t, s, "first", "second")
}

func TestChildPipelinePassesTheGateWithItsRoot(t *testing.T) {
	enableChildPipelines(t)
	s := env.Space(t)
	s.Control("one", "strategy: Queue")
	env.AwaitGate(t)
	env.Down(t, "webhook")
	s.Submit(PipelineRun("going").Long())
	s.AwaitPod("going")
	s.Create(fmt.Sprintf("apiVersion: tekton.dev/v1\nkind: PipelineRun\nmetadata: {name: root}\n"+
		"spec: {pipelineSpec: {tasks: [{name: child, pipelineSpec: {tasks: [{name: work, taskSpec: {%s}}]}}]}}", steps))
	awaitSlotWait(t, s, "root")
	Same(t, "the number of PipelineRuns", len(List(s, cluster.PipelineRuns)), 2)
	s.EndPod("going")
	s.Await("root", Succeeded)
}
