package intake

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/workload"
)

// A held task takes no slot that it could not use for want of its affinity assistant: see affinity.AwaitsAssistant.

func (b *builder) awaitsAssistant(info *RunInfo) awaited {
	if !info.IsHeld() || info.Run.Kind != run.TaskRun || !info.Governed() {
		return notAwaited
	}
	if b.assistantPods == nil {
		b.assistantPods = b.assistantsOfStartedRuns()
	}
	if keepsTurnUntil, waits := affinity.AwaitsAssistant(info.Run, b.assistantPods, b.now); waits {
		return b.awaitedUntil(keepsTurnUntil)
	}
	return notAwaited
}

// assistantsOfStartedRuns leaves out those of runs at their gates. They are made to give way, but only to a task that has a pod.
func (b *builder) assistantsOfStartedRuns() []*workload.Pod {
	held := sets.New[string]()
	for _, r := range b.source.UnfinishedIn(b.namespace.Name) {
		if r.Kind == run.PipelineRun && r.Held() {
			held.Insert(r.Name)
		}
	}
	pods := []*workload.Pod{}
	for _, pod := range b.source.AssistantPodsIn(b.namespace.Name) {
		if !held.Has(pod.Labels[v1alpha1.LabelPipelineRun]) {
			pods = append(pods, pod)
		}
	}
	return pods
}
