package affinity

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/times"
	"github.com/tekton-usher/usher/internal/workload"
)

const (
	// steady is how long a decision must last before a task is untied or reported, or another run's assistant is moved.
	// The scheduler backs off for up to ten seconds.
	steady = 20 * time.Second
	// recheck is for what no watch reports: the pods on a node that are not Tekton's.
	recheck = 30 * time.Second
)

// unblock takes the next step for a waiting pod, and returns when to look again.
func (r *reconciler) unblock(ctx context.Context, pod *workload.Pod, state *taskState) (next time.Time, err error) {
	now := r.Clock.Now()
	next = now.Add(recheck)
	task := r.caches.Find(pod.Namespace, pod.Owner)
	if task == nil {
		return next, nil
	}
	isCovered, err := r.covers(ctx, task)
	if !isCovered || !affinity.IsWanted(pod, task) {
		return time.Time{}, err
	}
	decision, err := r.examine(ctx, pod, reader{reconciler: r, mayReuse: true})
	if err != nil {
		return next, err
	}
	state.troubled = since(state.troubled, decision.Verb != affinity.Wait, now)
	state.lasting = since(state.lasting, decision.MustLast, now)

	switch due := state.lasting.Add(steady); {
	case decision.Verb == affinity.Wait:
		return next, nil
	case decision.Verb == affinity.Report, !r.Config.MoveAssistants:
	case decision.MustLast && now.Before(due):
		return due, nil
	case decision.Verb == affinity.Untie && !r.mayRebuild(state):
	case r.Config.Affinity == config.Audit:
		r.audit(task, decision)
	default:
		err = r.act(ctx, pod, task, decision.Verb, state)
		if err == nil {
			state.troubled, state.lasting = time.Time{}, time.Time{}
			return next, nil
		}
		decision.Cause += fmt.Sprintf(", and usher cannot help: %v", err)
	}

	due := times.Latest(cmp.Or(task.Started, pod.Created).Add(affinity.Patience), state.troubled.Add(steady))
	if now.Before(due) {
		return times.Earliest(next, due), err
	}
	r.warn(task, state, decision.Cause, decision.Remedy)
	return next, err
}

// since keeps the time at which something began, for as long as it holds.
func since(began time.Time, holds bool, now time.Time) time.Time {
	if !holds {
		return time.Time{}
	}
	return cmp.Or(began, now)
}

func (r *reconciler) examine(ctx context.Context, pod *workload.Pod, from reader) (affinity.Decision, error) {
	situation := r.caches.SituationIn(pod.Namespace)
	situation.Now = r.Clock.Now()
	return affinity.Examine(ctx, situation, pod, from)
}

// act decides once more on what is stored now, and takes the step only if it still stands.
func (r *reconciler) act(ctx context.Context, pod *workload.Pod, task *run.Run, verb affinity.Verb, state *taskState) error {
	err := r.caches.CatchUpWithPods(ctx)
	if err != nil {
		return err
	}
	current := r.caches.Pod(pod.Namespace, pod.Name)
	if current == nil || current.UID != pod.UID {
		return nil
	}
	decision, err := r.examine(ctx, current, reader{reconciler: r})
	if err != nil || decision.Verb != verb {
		return err
	}
	switch verb {
	case affinity.Pin, affinity.Unpin:
		err = r.client.PinAssistant(ctx, decision.Assistant, decision.Pinning)
	case affinity.Evict:
		err = r.evict(ctx, task, decision)
	default:
		err = r.rebuild(ctx, current, task, affinity.Untying(decision.Assistant.Name), state)
		if err == nil {
			r.tell(task, events.TaskUntied,
				"TaskRun %s may go to any node, also a new one from an autoscaler, and %s will follow if its volume has to: %s",
				task.Name, decision.Assistant.Name, decision.Cause)
		}
	}
	return err
}

// evict stops at the first pod that has changed. The next decision has those that are left.
func (r *reconciler) evict(ctx context.Context, task *run.Run, decision affinity.Decision) error {
	for _, pod := range decision.Evictions {
		if err := r.client.DeletePod(ctx, pod); err != nil {
			return err
		}
		if decision.Node != "" {
			r.Metrics.Moves.Inc()
			r.tell(task, events.AssistantMoved, "moved %s to node %s for TaskRun %s: %s",
				pod.PodOfAssistant(), decision.Node, task.Name, decision.Cause)
		}
	}
	return nil
}

// finishMove unpins an assistant whose pod has reached its new node.
func (r *reconciler) finishMove(ctx context.Context, own *workload.Pod) error {
	assistant := r.caches.Assistant(own.Namespace, own.PodOfAssistant())
	if assistant == nil || !r.Config.MoveAssistants || r.Config.Affinity != config.Enforce {
		return nil
	}
	unpinning, hasArrived := affinity.Arrived(assistant, own)
	if !hasArrived {
		return nil
	}
	ns, err := kube.Optional(r.caches.Namespace(ctx, own.Namespace))
	if ns == nil || !r.Config.Scope.TaskRuns.CoversNamespace(ns.Labels) {
		return err
	}
	err = r.client.PinAssistant(ctx, assistant, unpinning)
	if apierrors.IsConflict(err) {
		return nil // The newer version is on its way.
	}
	return kube.IgnoreNotFound(err)
}

func (r *reconciler) audit(task *run.Run, decision affinity.Decision) {
	event := events.Event{About: aboutRunOf(task), Warning: true}
	if decision.Verb == affinity.Untie {
		event.Reason, event.Message = events.WouldUntieTask, fmt.Sprintf("would untie TaskRun %s from %s", task.Name, decision.Assistant.Name)
	} else {
		event.Reason = events.WouldMoveAssistant
		event.Message = fmt.Sprintf("would move %s to node %s for TaskRun %s",
			decision.Assistant.Name, cmp.Or(decision.Node, "of the scheduler's choice"), task.Name)
	}
	r.Events.Record(event)
}

func (r *reconciler) tell(task *run.Run, reason events.Reason, format string, args ...any) {
	r.Events.Record(events.Event{About: aboutRunOf(task), Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// warn speaks once for a task, although the scheduler's words for the cause change.
func (r *reconciler) warn(task *run.Run, state *taskState, cause, remedy string) {
	if state.warned {
		return
	}
	state.warned = true
	r.Metrics.BlockedTasks.Inc()
	r.Events.Record(events.Event{
		About: aboutRunOf(task), Warning: true, Reason: events.TaskBlocked,
		Message: fmt.Sprintf("TaskRun %s cannot start: %s. Remedy: %s", task.Name, strings.TrimSuffix(cause, "."), remedy),
	})
}

// aboutRunOf is the task's PipelineRun, which is where people look, or else the task itself.
func aboutRunOf(task *run.Run) corev1.ObjectReference {
	if task.Parent.Kind == run.PipelineRun {
		return events.AboutOwner(task.Namespace, task.Parent)
	}
	return events.AboutRun(task)
}
