package affinity

import (
	"fmt"
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/workload"
)

// Repair frees a TaskRun whose pod waits for an assistant that does not exist:
// make Change to the TaskRun, then delete the pod, which Tekton builds again.
type Repair struct {
	Change run.Change
	// Assistant is the one that the new pod will join. Empty means none.
	Assistant string
	Why       string
}

// Diagnose returns the repair for pod, which belongs to task, or nil if it needs none.
func Diagnose(pod *workload.Pod, task *run.Run, assistants []*workload.Assistant) *Repair {
	if !pod.AwaitsAssistant() || !IsWanted(pod, task) {
		return nil
	}
	if slices.ContainsFunc(assistants, func(a *workload.Assistant) bool { return a.Name == pod.Assistant && !a.Deleting }) {
		return nil
	}
	repair := &Repair{Assistant: replacement(pod, task, assistants)}
	if repair.Assistant == "" {
		repair.Change.DropAnnotation(v1alpha1.AnnotationAssistant)
		repair.Why = fmt.Sprintf("pod %s waits for %s, which does not exist; the task can run without an assistant", pod.Name, pod.Assistant)
	} else {
		repair.Change.SetAnnotation(v1alpha1.AnnotationAssistant, repair.Assistant)
		repair.Why = fmt.Sprintf("pod %s waits for %s, which does not exist; the task belongs with %s", pod.Name, pod.Assistant, repair.Assistant)
	}
	return repair
}

// replacement finds the parent's assistant that holds one of the pod's claims, or serves the whole run.
func replacement(pod *workload.Pod, task *run.Run, assistants []*workload.Assistant) string {
	optedOut := task.Annotations[v1alpha1.AnnotationAffinity] == v1alpha1.AffinityNone
	for _, a := range assistants {
		if a.Deleting || !task.IsChild() || a.Owner.UID != task.Parent.UID {
			continue
		}
		sharesClaim := slices.ContainsFunc(a.Claims, func(claim string) bool { return slices.Contains(pod.Claims, claim) })
		servesTask := sharesClaim && !optedOut
		if a.Name == tekton.RunAssistantName(task.Parent.Name) || servesTask {
			return a.Name
		}
	}
	return ""
}
