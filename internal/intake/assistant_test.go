package intake_test

import (
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/workload"
)

// taskOf is a task whose run has an assistant of the same name.
func taskOf(parent, name string) Builder {
	return TaskRun(name).ChildOf(PipelineRun(parent)).Annotate(v1alpha1.AnnotationAssistant + "=" + parent)
}

func addAssistant(s *clustertest.Cluster, name string, pod workload.Pod) workload.Pod {
	s.Store(PipelineRun(name).StartedAt(0).Run)
	pod.Namespace, pod.Name = Namespace, tekton.AssistantPodName(name)
	pod.Labels = Pairs(tekton.LabelComponent+"="+tekton.ComponentAssistant, tekton.LabelInstance+"="+name,
		v1alpha1.LabelPipelineRun+"="+name)
	s.AssistantPods.Put(new(pod))
	return pod
}

func TestTaskTakesNoSlotWhileAnotherRunsAssistantKeepsItsOwnFromStarting(t *testing.T) {
	disk := []string{"cache"}
	for name, blocked := range map[string]workload.Pod{
		"it has the disk": {Node: "other", Claims: disk},
		"it has the node": {Refusal: "1 node(s) didn't match pod anti-affinity rules."},
		"it has the room": {Refusal: "1 Too many pods."},
	} {
		t.Run(name, func(t *testing.T) {
			s := clustertest.New(t, "heavy: strategy: Queue, runKind: TaskRun, queue: {timeout: 1m, maxLength: 1}")
			addAssistant(s, "a", workload.Pod{Node: "first", Claims: disk, Started: true})
			ofB := addAssistant(s, "b", blocked)
			s.Submit(taskOf("b", "b-build"), taskOf("a", "a-image"))
			s.Want()
			s.Pass(15 * time.Second)
			s.Want("a-image")
			s.WantWhy("b-build", "affinity assistant")
			s.Pass(time.Hour)
			s.Finish("a-image")
			s.Want()
			ofB.Started = true
			s.AssistantPods.Put(&ofB)
			s.Want("b-build")
		})
	}
}

func TestTaskKeepsItsTurnWhileItsAssistantStarts(t *testing.T) {
	s := clustertest.New(t, "heavy: strategy: Queue, runKind: TaskRun")
	starting := addAssistant(s, "a", workload.Pod{Node: "first"})
	s.Submit(taskOf("a", "older"), TaskRun("younger"))
	s.Want()
	starting.Started = true
	s.AssistantPods.Put(&starting)
	s.Want("older")
}

// That run waits for this one's slot. Its assistant is made to give way once this task has a pod.
func TestTaskDoesNotWaitForTheAssistantOfARunAtItsGate(t *testing.T) {
	s := clustertest.New(t, "lock: strategy: Queue", "heavy: strategy: Queue, runKind: TaskRun")
	addAssistant(s, "gated", workload.Pod{Node: "first", Claims: []string{"cache"}, Started: true})
	addAssistant(s, "going", workload.Pod{Node: "other", Claims: []string{"cache"}})
	s.Store(s.Copy("gated").Annotate(v1alpha1.AnnotationGate + "=closed:gated").Run)
	s.Submit(taskOf("going", "task"))
	s.Pass(15 * time.Second)
	s.Want("task")
}

// Usher moves such an assistant by what its task's pod asks for.
func TestTaskWhoseAssistantNoNodeToleratesGetsItsSlot(t *testing.T) {
	s := clustertest.New(t, "heavy: strategy: Queue, runKind: TaskRun")
	addAssistant(s, "a", workload.Pod{Node: "first", Started: true})
	addAssistant(s, "b", workload.Pod{Refusal: "1 Too many pods, 1 node(s) had untolerated taint"})
	s.Submit(taskOf("b", "task"))
	s.Pass(15 * time.Second)
	s.Want("task")
}
