package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/workload"
)

// twoTasks is a run on the namespace's own nodes. Its task "work" runs until it is ended, and "next" follows it.
func twoTasks(s *Space, class string) *Builder {
	return PipelineRun("run").Long().InPool(s.Name).Template("data").Class(class).Then("next", "work")
}

// hang is one way in which the task "next" comes to need another node than its assistant's. It returns that node.
type hang struct {
	name, cause string
	play        func(s *Space, class string) (other string)
}

// Each adds the other node only once the first task runs, so that the assistant is on the first.
var hangs = []hang{
	{"cordoned node", "is cordoned", func(s *Space, class string) string {
		first := s.AddOwnNode(sandbox.Node{Name: "first"})
		s.AwaitPod(s.Submit(twoTasks(s, class)).Name)
		s.Kubectl("cordon", first)
		return s.AddOwnNode(sandbox.Node{Name: "other"})
	}},
	{"small node", "has too little cpu", func(s *Space, class string) string {
		s.AddOwnNode(sandbox.Node{Name: "first", CPU: "2"})
		s.AwaitPod(s.Submit(twoTasks(s, class).WithCPUs("8")).Name)
		s.AddOwnNode(sandbox.Node{Name: "small", CPU: "4"})
		avoided := []corev1.Taint{{Key: "dear", Effect: corev1.TaintEffectPreferNoSchedule}}
		return s.AddOwnNode(sandbox.Node{Name: "other", CPU: "16", Taints: avoided})
	}},
	{"two node pools", "does not match the task's node selector", func(s *Space, class string) string {
		s.AddOwnNode(sandbox.Node{Name: "first"})
		s.AwaitPod(s.Submit(twoTasks(s, class).OnNode(s.Name + "-other")).Name)
		return s.AddOwnNode(sandbox.Node{Name: "other"})
	}},
}

func letUsherIn(s *Space) { s.Kubectl("label", "namespace", s.Name, v1alpha1.LabelIgnore+"-") }

func assistantPod(t *testing.T, s *Space) *workload.Pod {
	t.Helper()
	pods := List(s, cluster.AssistantPods)
	if len(pods) != 1 {
		t.Fatalf("there are %d assistants' pods; want 1", len(pods))
	}
	return pods[0]
}

func TestAssistantMovesWhereItsVolumeCanFollow(t *testing.T) {
	t.Parallel()
	for _, h := range hangs {
		t.Run(h.name, func(t *testing.T) {
			s := space(t, PlainTekton)
			other := h.play(s, sandbox.DiskStorage)
			s.EndPod("run")
			Contains(t, s.AwaitRefusal("run", "next").Refusal, "pod affinity")

			letUsherIn(s)
			s.Await("run", Succeeded)
			Same(t, "the node of the second task", s.NodeOf("run", "next"), other)
			Contains(t, s.AwaitEvent("run", "AssistantMoved"), "to node "+other, h.cause)
			Same(t, "the number of moves", len(s.Events("run", "AssistantMoved")), 1)
		})
	}
}

// Each of these is reported after a minute, so they wait side by side.
func TestTaskThatCannotBeHelpedSaysWhy(t *testing.T) {
	t.Parallel()
	type blocked struct {
		*Space

		task      string
		want      []string
		assistant *workload.Pod
	}
	var all []blocked
	hangIn := func(s *Space, want ...string) {
		all = append(all, blocked{s, "next", want, assistantPod(t, s)})
		s.EndPod("run")
	}
	for _, h := range hangs {
		s := env.Space(t)
		h.play(s, sandbox.LocalStorage)
		hangIn(s, h.cause, "cannot leave its node")
	}
	cordoned := all[0].Space

	busy := env.Space(t)
	busy.AddOwnNode(sandbox.Node{Name: "first"})
	busy.AwaitPod(busy.Submit(PipelineRun("neighbour").Long().InPool(busy.Name).WithCPUs("3")).Name)
	busy.AwaitPod(busy.Submit(twoTasks(busy, sandbox.DiskStorage).WithCPUs("2")).Name)
	hangIn(busy, "which is busy")

	missing := env.Space(t)
	missing.Submit(PipelineRun("run").Claim("data", "misspelt"))
	unbound := env.Space(t)
	unbound.Submit(PipelineRun("run").Template("data").Class("misspelt"))
	all = append(all, blocked{Space: missing, task: "work", want: []string{"claim misspelt does not exist"}},
		blocked{Space: unbound, task: "work", want: []string{"has no volume", "storage class"}})

	plain := env.Space(t, PlainTekton)
	hangs[0].play(plain, sandbox.DiskStorage)
	plain.EndPod("run")

	for _, b := range all {
		Contains(t, b.AwaitEvent("run", "TaskBlocked"), append(b.want, "TaskRun run-"+b.task, "Remedy: ")...)
		Contains(t, b.Usher("doctor").Stdout, append(b.want, "FOUND placement", "run-"+b.task)...)
	}
	for _, b := range all {
		Same(t, "the number of warnings", len(b.Events("run", "TaskBlocked")), 1)
		if b.assistant != nil {
			Same(t, "the assistant's pod", assistantPod(t, b.Space).UID, b.assistant.UID)
			Same(t, "the assistant that the task is tied to", b.AwaitRefusal("run", b.task).Assistant, b.assistant.PodOfAssistant())
		}
	}

	t.Log("the remedies work, also the doctor's for a cluster without usher")
	cordoned.Kubectl("uncordon", cordoned.Name+"-first")
	busy.EndPod("neighbour")
	var finding string
	Eventually(t, func() error {
		finding = plain.Usher("doctor").Stdout
		return Unless(strings.Contains(finding, "is cordoned"), "the doctor says:\n%s", finding)
	})
	_, commands, _ := strings.Cut(finding, "; or kubectl ")
	commands, _, _ = strings.Cut(commands, "\n")
	for command := range strings.SplitSeq(strings.ReplaceAll(commands, "'", ""), " && kubectl ") {
		env.Exec(t, "kubectl", strings.Fields(command)...)
	}
	for _, s := range []*Space{cordoned, busy, plain} {
		s.Await("run", Succeeded)
	}
	Same(t, "the node of the task that waited for room", busy.NodeOf("run", "next"), busy.Name+"-first")
}

// fill adds a node on which a long run leaves less than a CPU.
func fill(s *Space, name string) (node string) {
	node = s.AddOwnNode(sandbox.Node{Name: name})
	s.AwaitPod(s.Submit(PipelineRun(name).Long().InPool(s.Name).WithCPUs("3500m").OnNode(node)).Name)
	return node
}

func TestAssistantLeavesABusyNodeForAnIdleOne(t *testing.T) {
	s := space(t)
	fill(s, "busy")
	s.AwaitPod(s.Submit(twoTasks(s, sandbox.DiskStorage).WithCPUs("2")).Name)
	idle := s.AddOwnNode(sandbox.Node{Name: "idle"})
	s.EndPod("run")
	s.Await("run", Succeeded)
	Same(t, "the node of the second task", s.NodeOf("run", "next"), idle)
	Contains(t, s.AwaitEvent("run", "AssistantMoved"), "which is busy")
}

func TestRunsThatShareADiskMoveTogether(t *testing.T) {
	s := space(t)
	first, names := s.AddOwnNode(sandbox.Node{Name: "first"}), []string{"a", "b", "c"}
	s.Create(`{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "cache"},
		"spec": {"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "16Mi"}}}}`)
	for _, name := range names {
		b := PipelineRun(name).Long().InPool(s.Name).Claim("data", "cache").Then("next", "work")
		b.LastTask().TaskSpec.Metadata.Annotations = nil
		s.AwaitPod(s.Submit(b).Name)
	}
	s.Kubectl("cordon", first)
	for i := range 8 {
		s.AddOwnNode(sandbox.Node{Name: fmt.Sprint("other-", i)})
	}
	for _, name := range names {
		s.EndPod(name)
	}
	t.Log("they can run side by side only if they are on one node")
	for _, name := range names {
		s.AwaitTaskPod(name, "next", "running", func(pod *workload.Pod) bool { return pod.Started })
	}
	s.Kubectl("delete", "pipelineruns", "--all")
}

func TestMovedAssistantOutlivesItsNewNodeWithoutUsher(t *testing.T) {
	s := space(t)
	first := s.AddOwnNode(sandbox.Node{Name: "first"})
	b := twoTasks(s, sandbox.DiskStorage)
	b.LastTask().TaskSpec.Metadata.Annotations = nil
	s.AwaitPod(s.Submit(b.Then("last", "next")).Name)
	before := List(s, cluster.Assistants)[0].Placement
	s.Kubectl("cordon", first)
	second := s.AddOwnNode(sandbox.Node{Name: "second"})
	s.EndPod("run")
	s.AwaitTaskPod("run", "next", "running", func(pod *workload.Pod) bool { return pod.Started })
	Eventually(t, func() error {
		now := List(s, cluster.Assistants)[0].Placement
		return Unless(equality.Semantic.DeepEqual(now, before), "the assistant's placement is %+v", now)
	})

	s.Kubectl("label", "namespace", s.Name, v1alpha1.LabelIgnore+"=true")
	s.Kubectl("cordon", second)
	third := s.AddOwnNode(sandbox.Node{Name: "third"})
	s.Kubectl("delete", "pod", assistantPod(t, s).Name, "--wait=false")
	s.EndPod("run")
	s.Await("run", Succeeded)
	Same(t, "the node of the last task", s.NodeOf("run", "last"), third)
}

func TestZonalVolumeStaysInItsZone(t *testing.T) {
	s := space(t)
	inZone := func(name, zone string) string {
		return s.AddOwnNode(sandbox.Node{Name: name, Labels: map[string]string{corev1.LabelTopologyZone: zone}})
	}
	first := inZone("first", "east")
	s.AwaitPod(s.Submit(twoTasks(s, sandbox.DiskStorage)).Name)
	s.Kubectl("cordon", first)
	for _, name := range []string{"a", "b", "c"} {
		inZone(name, "west")
	}
	near := inZone("near", "east")
	s.EndPod("run")
	s.Await("run", Succeeded)
	Same(t, "the node of the second task", s.NodeOf("run", "next"), near)
}

func TestTasksThatWantDifferentNodesTakeTurns(t *testing.T) {
	s := space(t)
	first := s.AddOwnNode(sandbox.Node{Name: "first"})
	b := PipelineRun("run").Long().InPool(s.Name).Template("data").Class(sandbox.DiskStorage)
	for _, node := range []string{"a", "b"} {
		b.Then(node + "1").OnNode(s.Name + "-" + node).Then(node + "2").OnNode(s.Name + "-" + node)
	}
	running := s.AwaitPod(s.Submit(b).Name)
	before := assistantPod(t, s)
	s.AddOwnNode(sandbox.Node{Name: "a"})
	s.AddOwnNode(sandbox.Node{Name: "b"})
	for _, task := range []string{"a1", "a2", "b1", "b2"} {
		s.AwaitRefusal("run", task)
	}

	t.Log("a second run, which has nothing to wait for, is moved meanwhile")
	s.Await(s.Submit(PipelineRun("marker").InPool(s.Name).Template("data").Class(sandbox.DiskStorage).OnNode(first).
		Then("next", "work").OnNode(s.Name+"-a")).Name, Succeeded)
	s.AwaitEvent("marker", "AssistantMoved")
	isUnmoved := func(pod *workload.Pod) bool { return pod.UID == before.UID && !pod.Stopping() }
	Same(t, "whether the assistant has stayed with its running task", slices.ContainsFunc(List(s, cluster.AssistantPods), isUnmoved), true)
	Same(t, "the running task's pod", s.AwaitPod("run").UID, running.UID)

	s.EndPod("run")
	s.Await("run", Succeeded)
	Same(t, "the number of moves", len(s.Events("run", "AssistantMoved")), 2)
}

func TestTaskThatFitsNoNodeIsLeftToTheAutoscaler(t *testing.T) {
	s := space(t)
	s.AddOwnNode(sandbox.Node{Name: "first", CPU: "2"})
	s.AwaitPod(s.Submit(twoTasks(s, sandbox.DiskStorage).WithCPUs("8").Then("last", "next")).Name)
	before := assistantPod(t, s)
	s.EndPod("run")

	// An autoscaler adds a node only for an unschedulable pod that could run on an empty one.
	s.AwaitTaskPod("run", "next", "fit for a new node", func(pod *workload.Pod) bool { return pod.Refusal != "" && pod.Assistant == "" })
	Contains(t, s.AwaitEvent("run", "TaskUntied"), "has too little cpu")
	Same(t, "the assistant's pod", assistantPod(t, s).UID, before.UID)
	added := s.AddOwnNode(sandbox.Node{Name: "added", CPU: "16"})
	s.Await("run", Succeeded)
	Contains(t, s.AwaitEvent("run", "AssistantMoved"), "to node "+added)
	Same(t, "the node of the task after it", s.NodeOf("run", "last"), added)
}

func TestAssistantThatToleratesNoNodeJoinsItsTask(t *testing.T) {
	s := space(t)
	b := PipelineRun("run").InPool(s.Name).Template("data").Class(sandbox.LocalStorage).OnNode(s.AddOwnNode(sandbox.Node{Name: "only"}))
	b.Spec.TaskRunTemplate.PodTemplate.Tolerations = nil
	s.Await(s.Submit(b).Name, Succeeded)
	Contains(t, s.AwaitEvent("run", "AssistantMoved"), "cannot be scheduled")
}

// checkMoveKeepsTheClaim is called in each of the per-run modes, where the claim is the StatefulSet's.
func checkMoveKeepsTheClaim(t *testing.T, mode tekton.Coschedule) {
	t.Helper()
	s := env.Space(t)
	taken := s.AddOwnNode(sandbox.Node{Name: "taken"})
	s.AwaitPod(s.Submit(PipelineRun("neighbour").Long().InPool(s.Name)).Name)
	first := s.AddOwnNode(sandbox.Node{Name: "first"})
	b := twoTasks(s, sandbox.DiskStorage)
	b.LastTask().TaskSpec.Metadata.Annotations = nil
	s.Kubectl("cordon", taken)
	s.AwaitPod(s.Submit(b).Name)
	claim := s.AwaitClaims(1)[0]
	s.Kubectl("cordon", first)
	s.Kubectl("uncordon", taken)
	s.EndPod("run")

	want := taken
	if mode == tekton.CoscheduleIsolate {
		s.AwaitRefusal("run", "next")
		want = s.AddOwnNode(sandbox.Node{Name: "free"})
	}
	Same(t, "the node of the second task", s.AwaitPod("run").Spec.NodeName, want)
	after := s.AwaitClaims(1)[0]
	Same(t, "the claim and its volume", string(after.UID)+after.Volume, string(claim.UID)+claim.Volume)
	s.Kubectl("delete", "pipelineruns", "--all")
}

func TestUsherMayChangeOnlyWhereAnAssistantIsPlaced(t *testing.T) {
	s := space(t)
	s.AwaitPod(s.Submit(PipelineRun("run").Long().Template("data")).Name)
	s.Create(`{"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "database"}, "spec": {"replicas": 0,
		"selector": {"matchLabels": {"a": "b"}},
		"template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "c"}]}}}}`)
	config := rest.CopyConfig(env.Config)
	config.Impersonate.UserName = "system:serviceaccount:usher:usher-controller"
	usher, err := kubernetes.NewForConfig(config)
	Must(t, err)
	patch := func(name, spec string) error {
		_, err := usher.AppsV1().StatefulSets(s.Name).Patch(t.Context(), name, types.StrategicMergePatchType, []byte(`{"spec":`+spec+`}`),
			metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	const placement = `{"template":{"spec":{"nodeSelector":{"a":"b"}}}}`
	assistant := tekton.AssistantName("data", "run")
	Must(t, patch(assistant, placement))
	Contains(t, fmt.Sprint(patch("database", placement)), "only Tekton's affinity assistants")
	for _, spec := range []string{
		`{"replicas":2}`, `{"template":{"spec":{"hostPID":true}}}`, `{"template":{"spec":{"volumes":null}}}`,
		`{"template":{"spec":{"containers":[{"name":"affinity-assistant","image":"other"}]}}}`,
		`{"template":{"metadata":{"annotations":{"a":"b"}}}}`,
	} {
		Contains(t, fmt.Sprint(patch(assistant, spec)), "only where an affinity assistant's pod is placed")
	}
}
