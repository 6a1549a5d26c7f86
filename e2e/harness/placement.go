package harness

import (
	"fmt"
	"slices"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline/pod"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/workload"
)

// AddOwnNode adds a node that only this namespace's runs use, by way of Builder.InPool. It returns the node's name.
func (s *Space) AddOwnNode(node sandbox.Node) string {
	s.tb.Helper()
	node = node.InPool(s.Name)
	Must(s.tb, s.AddNode(s.tb.Context(), node))
	return node.Name
}

// InPool keeps the run's tasks and its assistants on the nodes of a pool.
func (b *Builder) InPool(pool string) *Builder {
	b.Spec.TaskRunTemplate.PodTemplate = &pod.Template{
		NodeSelector: map[string]string{sandbox.Pool: pool}, Tolerations: []corev1.Toleration{{Key: sandbox.Pool, Value: pool}},
	}
	return b
}

// Then adds a quick task with the workspaces of the first, which runs after the tasks that are named.
func (b *Builder) Then(name string, after ...string) *Builder {
	first, next := b.Spec.PipelineSpec.Tasks[0], task(name)
	next.RunAfter, next.Workspaces, next.TaskSpec.Workspaces = after, first.Workspaces, first.TaskSpec.Workspaces
	next.TaskSpec.Metadata.Annotations = map[string]string{sandbox.TaskSeconds: "0.1"}
	b.Spec.PipelineSpec.Tasks = append(b.Spec.PipelineSpec.Tasks, next)
	return b
}

// LastTask is the one that was added last.
func (b *Builder) LastTask() *pipelinev1.PipelineTask {
	return &b.Spec.PipelineSpec.Tasks[len(b.Spec.PipelineSpec.Tasks)-1]
}

// WithCPUs sets what the last task asks for.
func (b *Builder) WithCPUs(cpus string) *Builder {
	b.LastTask().TaskSpec.Steps[0].ComputeResources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpus)}
	return b
}

// OnNode gives the last task a node selector of its own, and the run's tolerations.
func (b *Builder) OnNode(node string) *Builder {
	template := &pod.Template{NodeSelector: map[string]string{corev1.LabelHostname: node}}
	if shared := b.Spec.TaskRunTemplate.PodTemplate; shared != nil {
		template.Tolerations = shared.Tolerations
	}
	b.Spec.TaskRunSpecs = append(b.Spec.TaskRunSpecs,
		pipelinev1.PipelineTaskRunSpec{PipelineTaskName: b.LastTask().Name, PodTemplate: template})
	return b
}

// AwaitTaskPod waits until the unfinished pod of a run's task is as wanted.
func (s *Space) AwaitTaskPod(name, task, what string, is func(*workload.Pod) bool) (found *workload.Pod) {
	s.tb.Helper()
	Eventually(s.tb, func() error {
		pods := List(s, cluster.TaskPods)
		i := slices.IndexFunc(pods, func(pod *workload.Pod) bool {
			return pod.Labels[v1alpha1.LabelPipelineRun] == name && pod.Labels[v1alpha1.LabelPipelineTask] == task && is(pod)
		})
		if i < 0 {
			return fmt.Errorf("task %s of %s has no pod that is %s", task, name, what)
		}
		found = pods[i]
		return nil
	})
	return found
}

// AwaitRefusal waits until the scheduler has found no node for a run's task.
func (s *Space) AwaitRefusal(name, task string) *workload.Pod {
	s.tb.Helper()
	return s.AwaitTaskPod(name, task, "unschedulable", func(pod *workload.Pod) bool { return pod.Refusal != "" })
}

// NodeOf returns the node that a run's task has or had.
func (s *Space) NodeOf(name, task string) string {
	s.tb.Helper()
	for _, pod := range s.PodsOf(name) {
		if pod.Labels[v1alpha1.LabelPipelineTask] == task {
			return pod.Spec.NodeName
		}
	}
	return ""
}
