package affinity

import (
	"context"
	"fmt"
	"time"

	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/workload"
)

// maxRebuilds ends a fight with whatever ties each new pod to the same assistant.
const maxRebuilds = 5

// replaceMissing is for a pod whose assistant is not in the cache.
func (r *reconciler) replaceMissing(ctx context.Context, pod *workload.Pod, state *taskState) error {
	task, err := kube.Optional(r.client.GetRun(ctx, pod.Namespace, pod.Owner))
	if task == nil {
		return err
	}
	isCovered, err := r.covers(ctx, task)
	if !isCovered {
		return err
	}
	assistants, err := r.client.ListAssistants(ctx, pod.Namespace)
	if err != nil {
		return err
	}
	repair := affinity.Diagnose(pod, task, assistants)
	if repair == nil {
		return nil
	}
	event := events.Event{About: events.AboutRun(task), Warning: true}
	switch {
	case r.Config.Affinity == config.Audit:
		event.Reason, event.Message = events.WouldRepairAffinity, repair.Why
	case !r.mayRebuild(state):
		event.Reason = events.AffinityNotRepaired
		event.Message = fmt.Sprintf("each new pod waits for %s again: look for it in the pod template", pod.Assistant)
		r.warn(task, state, "each new pod waits for "+pod.Assistant+", which does not exist", "look for that name in the pod template")
	default:
		err = r.rebuild(ctx, pod, task, repair.Change, state)
		if err != nil {
			return err
		}
		r.Metrics.Repairs.Inc()
		event.Warning, event.Reason, event.Message = false, events.AffinityRepaired, repair.Why
	}
	r.Events.Record(event)
	return nil
}

func (r *reconciler) mayRebuild(state *taskState) bool {
	if r.Clock.Since(state.rebuilt) > time.Hour {
		state.rebuilds = 0
	}
	return state.rebuilds < maxRebuilds
}

// rebuild changes a TaskRun, and deletes its unscheduled pod so that Tekton builds another.
func (r *reconciler) rebuild(ctx context.Context, pod *workload.Pod, task *run.Run, change run.Change, state *taskState) error {
	_, err := r.client.ChangeRun(ctx, task, change, r.Clock.Now())
	if err != nil {
		return fmt.Errorf("correcting TaskRun %s: %w", task.Key(), err)
	}
	// Being scheduled changes the resource version, so no scheduled pod is ever deleted.
	err = r.client.DeletePod(ctx, pod)
	if err != nil {
		return fmt.Errorf("deleting the pod of TaskRun %s: %w", task.Key(), err)
	}
	state.rebuilds, state.rebuilt = state.rebuilds+1, r.Clock.Now()
	return nil
}
