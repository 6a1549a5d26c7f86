package queue

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/times"
	"github.com/tekton-usher/usher/internal/waiting"
	"github.com/tekton-usher/usher/internal/workload"
)

// Activity is what a started run is doing with its slot.
type Activity struct {
	// IdleSince is when it last had a running pod, or else its start. It is zero if it has one now, or if the pods could not be read.
	IdleSince time.Time
	// Reason is Tekton's, for the run or for the task that it waits for.
	Reason string
	// Pod is that task's, if it has one.
	Pod string
}

// below is what there is beneath one run.
type below struct {
	hasRunningPod bool
	lastEnd       time.Time
	// waitsFor is its oldest unfinished task.
	waitsFor *run.Run
	pod      *workload.Pod
}

func (q *Queues) indexActivity(pods []*workload.Pod) {
	q.below = map[types.UID]*below{}
	byTask := map[types.UID]*workload.Pod{}
	for _, pod := range pods {
		byTask[pod.Owner.UID] = pod
	}
	for _, task := range slices.SortedFunc(slices.Values(q.Runs), run.CompareCreation) {
		if task.Kind != run.TaskRun {
			continue
		}
		for _, r := range q.Lineage(task) {
			b, pod := cmp.Or(q.below[r.UID], &below{}), byTask[task.UID]
			b.hasRunningPod, b.lastEnd = b.hasRunningPod || pod != nil && !pod.Pending, times.Latest(b.lastEnd, task.Completed)
			if q.below[r.UID] = b; b.waitsFor == nil && !task.Finished() {
				b.waitsFor, b.pod = task, pod
			}
		}
	}
}

// ActivityOf takes a run that has a slot.
func (q *Queues) ActivityOf(r *run.Run) Activity {
	b, a := cmp.Or(q.below[r.UID], &below{}), Activity{Reason: r.Reason}
	if q.below == nil || b.hasRunningPod || !r.HasStarted() || r.Finished() {
		return a
	}
	a.IdleSince = times.Latest(r.Started, b.lastEnd)
	switch task := b.waitsFor; {
	case task == nil && len(r.Progress.CustomRuns) > 0:
		a.Reason = "it has a custom task"
	case task == nil:
	case task.Held():
		a.Reason = fmt.Sprintf("task %s is held by usher", waiting.TaskOf(task))
	default:
		a.Reason = fmt.Sprintf("task %s is %s", waiting.TaskOf(task), cmp.Or(task.Reason, "new"))
	}
	if b.pod != nil {
		if a.Pod = b.pod.Name; b.pod.Refusal != "" {
			a.Reason += ": " + strings.TrimSuffix(b.pod.Refusal, " no new claims to deallocate,") // The scheduler says that of DRA.
		}
	}
	return a
}
