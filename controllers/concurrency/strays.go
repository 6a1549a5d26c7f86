package concurrency

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// maxNesting stops a walk along owner references that someone has made into a loop.
const maxNesting = 32

// countedPods leaves out the abandoned pods that usher does not delete, which would keep their slots for ever.
func (r *reconciler) countedPods() []*run.Pod {
	stillThere := sets.New[types.UID]()
	pods := slices.DeleteFunc(r.Pods.All(), func(pod *run.Pod) bool {
		if r.sparedPods.Has(pod.UID) {
			stillThere.Insert(pod.UID)
		}
		return stillThere.Has(pod.UID)
	})
	r.sparedPods = stillThere
	return pods
}

// deleteStrayPods reports whether all are dealt with. If not, another plan is due.
func (r *reconciler) deleteStrayPods(ctx context.Context, strays []scheduler.StrayPod) (done bool) {
	done = true
	for _, stray := range strays {
		// Where no run waits for its slot, an abandoned pod stays for its user to look at, as on plain Tekton.
		if stray.Abandoned && !r.takesSlot(stray.Task) {
			r.sparedPods.Insert(stray.Pod.UID)
			done = false
		} else if stray.Abandoned || r.mayTouch(ctx, stray.Task) {
			done = r.deleteStrayPod(ctx, stray) && done
		}
	}
	return done
}

// takesSlot reports whether the task, or a run above it, has a slot in the last plan.
func (r *reconciler) takesSlot(task *run.Run) bool {
	for depth := 0; task != nil && depth < maxNesting; depth++ {
		if known := r.placer.known[task.UID]; known != nil && known.info.TakesSlot() {
			return true
		}
		task = r.Find(task.Namespace, task.Parent)
	}
	return false
}

func (r *reconciler) deleteStrayPod(ctx context.Context, stray scheduler.StrayPod) (done bool) {
	pod := stray.Pod
	event := events.Event{About: events.AboutRun(stray.Task), Reason: string(scheduler.ReasonLeftGoing), Message: "deleted pod " + pod.Name + ", which Tekton's cancel overlooked"}
	if stray.Abandoned {
		event.Reason, event.Message = "PodRemoved", "deleted pod "+pod.Name+", which could have run a step of this finished task beside the next run"
	}
	// The resource version keeps a pod that has finished meanwhile, and its logs.
	err := cluster.TaskPods.Delete(ctx, r.Client, pod.Namespace, pod.Name, metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion})
	switch {
	case err == nil:
		r.Events.Record(event)
	case apierrors.IsNotFound(err), apierrors.IsConflict(err):
	case stray.Abandoned && scheduler.Refused(err):
		r.sparedPods.Insert(pod.UID)
		r.Events.Record(events.Event{About: event.About, Warning: true, Reason: "WriteRefused", Message: "usher cannot delete pod " + pod.Name + ", and gives its slot away: " + err.Error()})
		return false
	default:
		log.FromContext(ctx).Error(err, "cannot delete a finished task's pod, and will try again", "task", stray.Task.Key())
	}
	return err == nil || apierrors.IsNotFound(err)
}
