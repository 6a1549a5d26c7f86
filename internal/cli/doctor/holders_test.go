package doctor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/kube/kubetest"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

func TestHolderWithoutARunningPodIsNamedWhileOthersWait(t *testing.T) {
	object := func(kind, name, more string) string {
		return fmt.Sprintf("{apiVersion: tekton.dev/v1, kind: %s, metadata: {namespace: ci, name: %s, uid: %[2]s, creationTimestamp: %q, %s}",
			kind, name, At(0).Format(time.RFC3339), more)
	}
	owner := func(kind, name string) string {
		return fmt.Sprintf("ownerReferences: [{apiVersion: tekton.dev/v1, kind: %s, name: %s, uid: %[2]s, controller: true}]", kind, name)
	}
	started := func(reason string) string {
		return fmt.Sprintf("status: {startTime: %q, conditions: [{type: Succeeded, status: Unknown, reason: %s}]}", At(0).Format(time.RFC3339),
			reason)
	}
	const unschedulable = "status: {phase: Pending, " +
		"conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: too large}]}"
	waiter := object("PipelineRun", "next", "labels: {tekton.dev/ok-to-start: 'true'}}, spec: {status: PipelineRunPending}")
	for name, tc := range map[string]struct {
		pod     string
		waiters []string
		seconds float64
		want    string
	}{
		"for three minutes": {unschedulable, []string{waiter}, 180, "for which 1 run waits, and has had no running pod for 3m: " +
			"task deploy is ExceededNodeResources: too large"},
		"for one minute":     {unschedulable, []string{waiter}, 60, ""},
		"while nobody waits": {unschedulable, nil, 180, ""},
		"with a running pod": {"spec: {nodeName: node}, status: {phase: Running}", []string{waiter}, 180, ""},
	} {
		server := kubetest.Start(t)
		server.Store(append(tc.waiters, "{apiVersion: v1, kind: Namespace, metadata: {name: ci}}",
			"{apiVersion: tekton.dev/v1alpha1, kind: ConcurrencyControl, metadata: {namespace: ci, name: lock}, spec: {strategy: Queue}}",
			object("PipelineRun", "holder", "labels: {tekton.dev/concurrency: 'true'}}, "+started("Running")),
			object("TaskRun", "task", "labels: {tekton.dev/pipelineTask: deploy}, "+owner("PipelineRun",
				"holder")+"}, "+started("ExceededNodeResources")),
			strings.Replace(object("Pod", "pod", "labels: {tekton.dev/taskRun: task}, "+owner("TaskRun", "task")+"}, "+tc.pod), "tekton.dev/v1",
				"v1", 1))...)
		queues, _, err := queue.Reader{Client: server.Client, Namespace: Namespace, TektonNamespace: "tekton"}.ReadWhole(t.Context(),
			At(tc.seconds))
		if err != nil {
			t.Fatal(err)
		}
		got := (&Doctor{Now: At(tc.seconds)}).idleHolders(queues)
		if (len(got) == 0) != (tc.want == "") || len(got) > 0 && !strings.Contains(got[0].Problem, tc.want) {
			t.Errorf("%s: got %+v", name, got)
		}
		if holder := queues.Listing(nil).Groups[0].Running[0]; holder.AgeSeconds != int64(tc.seconds) || holder.Reason == "" {
			t.Errorf("%s: usher queue has %+v", name, holder)
		}
	}
}

func TestPodThatPinsAClaimIsCalledAPod(t *testing.T) {
	step := volumes.Step{
		Verb: volumes.RemovePod, Claim: &volumes.Claim{Name: "data"}, Pod: &workload.Pod{Name: "build-pod"}, Run: PipelineRun("a").Run,
	}
	if got := new(Doctor).claimFinding("ci", step); got.Object != "Pod ci/build-pod" ||
		!strings.HasSuffix(got.Remedy, "delete pod build-pod") {
		t.Errorf("got %+v", got)
	}
}
