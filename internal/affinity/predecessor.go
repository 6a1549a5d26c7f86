package affinity

import (
	"fmt"
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/workload"
)

// Namesakes are the stored objects that have the names which a new TaskRun, its pod and its assistant will have. Each may be nil.
type Namesakes struct {
	TaskRun   *run.Run
	Pod       *workload.Pod
	Assistant *workload.Assistant
	// ShardPods and Shards are those of the whole matrix, if the TaskRun is its first shard. The later ones cannot be put off.
	ShardPods []*workload.Pod
	Shards    []*run.Run
}

// Predecessor is what a deleted run has left for the garbage collector. Tekton goes by
// names, so a new run with the old one's name would take it for its own, and fail when it goes.
type Predecessor struct {
	Why string
	// Gone is when it should have gone, or zero if that is not known.
	Gone time.Time
}

// PredecessorOf returns what must go before the TaskRun is created, or nil.
func PredecessorOf(task *run.Run, stored Namesakes) *Predecessor {
	if stored.TaskRun != nil {
		return nil // The API server says that it already exists, which is the answer that its creator expects.
	}
	// A pod or a TaskRun that was orphaned on purpose will never go.
	isLeaving := func(pod *workload.Pod) bool {
		isKept := func(shard *run.Run) bool {
			return shard.UID == pod.Owner.UID && (!shard.IsChild() || shard.Parent.UID == task.Parent.UID)
		}
		return pod != nil && (pod.Stopping() || pod.Owner.Kind == run.TaskRun && !slices.ContainsFunc(stored.Shards, isKept))
	}
	if pod := find(append([]*workload.Pod{stored.Pod}, stored.ShardPods...), isLeaving); pod != nil {
		return &Predecessor{Why: fmt.Sprintf("pod %s of an earlier run with this name has not gone yet", pod.Name), Gone: pod.GraceEnds}
	}
	if a := stored.Assistant; a != nil && a.Owner.Name == task.Parent.Name && task.IsChild() && a.Owner.UID != task.Parent.UID {
		return &Predecessor{Why: fmt.Sprintf("affinity assistant %s of an earlier run with this name has not gone yet", a.Name)}
	}
	return nil
}
