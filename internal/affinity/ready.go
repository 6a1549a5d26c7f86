package affinity

import (
	"slices"
	"strings"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/workload"
)

// startPatience is how long a held task keeps its turn while its assistant starts.
const startPatience = 15 * time.Second

// AwaitsAssistant reports whether a held task must not take a slot yet, and until when it keeps its turn meanwhile.
//
// Another run's assistant may have the disk or the node that this task's needs, and keeps it until that run ends.
// If that run then waited for this task's slot, neither would end.
// An assistant that lacks anything else can be helped only once its task has a pod.
func AwaitsAssistant(task *run.Run, assistantPods []*workload.Pod, now time.Time) (keepsTurnUntil time.Time, waits bool) {
	name := task.Annotations[v1alpha1.AnnotationAssistant]
	if task.Kind != run.TaskRun || !task.IsChild() || name == "" {
		return time.Time{}, false
	}
	own := find(assistantPods, func(pod *workload.Pod) bool { return pod.PodOfAssistant() == name })
	if own != nil && own.Started {
		return time.Time{}, false
	}
	keepsTurnUntil = task.Created.Add(startPatience)
	hasRival := own != nil && slices.ContainsFunc(assistantPods, func(other *workload.Pod) bool { return mayKeepFromStarting(other, own) })
	return keepsTurnUntil, hasRival || now.Before(keepsTurnUntil)
}

func mayKeepFromStarting(other, own *workload.Pod) bool {
	switch {
	case !other.Started:
		return false
	case own.Scheduled():
		return other.Node != own.Node && slices.ContainsFunc(own.Claims, func(claim string) bool { return slices.Contains(other.Claims, claim) })
	default:
		// The scheduler sums up all nodes. Where some have a taint, the task may tolerate it, and a move would find room there.
		says := func(words string) bool { return strings.Contains(own.Refusal, words) }
		lacksRoom := (says("Insufficient") || says("Too many pods")) && !says("taint")
		return lacksRoom || says("anti-affinity") || says("ReadWriteOncePod")
	}
}
