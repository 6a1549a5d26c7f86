package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/affinityapi"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/workload"
)

// blockedTasks reads nodes and volumes only if some task has been waiting, since few tenants may.
func (d *Doctor) blockedTasks(ctx context.Context) (string, []Finding, error) {
	const fact = "no task has waited a minute for its assistant or its workspace"
	pods, err := cluster.TaskPods.List(ctx, d.Client, d.Namespace)
	if err != nil {
		return "", nil, err
	}
	tasks, abandoned, err := d.longWaiting(ctx, pods)
	if err != nil || len(tasks) == 0 {
		return fact, nil, err
	}
	nodes, err := affinityapi.Nodes.List(ctx, d.Client, "")
	if err != nil {
		return "", nil, fmt.Errorf("why TaskRun %s waits: %w", tasks[0].Key(), err)
	}
	var findings []Finding
	situations := map[string]affinity.Situation{}
	reader := &onceReader{Client: affinityapi.Client{Client: cluster.Client{Kube: d.Client}}, pods: map[string][]*workload.Pod{}}
	for _, task := range tasks {
		situation, isRead := situations[task.Namespace]
		if !isRead {
			if situation, err = d.situationIn(ctx, task.Namespace, pods, nodes); err != nil {
				return "", nil, err
			}
			situation.Abandoned = abandoned
			situations[task.Namespace] = situation
		}
		decision, err := affinity.Examine(ctx, situation, task.pod, reader)
		if err != nil {
			return "", nil, err
		}
		if decision.Verb != affinity.Wait {
			findings = append(findings, Finding{Object: "TaskRun " + task.Key().String(), Problem: decision.Cause, Remedy: d.remedyFor(decision)})
		}
	}
	return fact, findings, nil
}

type waitingTask struct {
	*run.Run

	pod *workload.Pod
}

func (d *Doctor) longWaiting(ctx context.Context, pods []*workload.Pod) (tasks []waitingTask, abandoned sets.Set[types.UID], err error) {
	abandoned = sets.New[types.UID]()
	for _, pod := range pods {
		if !affinity.IsWaiting(pod) {
			continue
		}
		task, err := kube.Optional(cluster.TaskRuns.Get(ctx, d.Client, pod.Namespace, pod.Owner.Name))
		if err != nil {
			return nil, nil, err
		}
		if pod.AbandonedBy(task) {
			abandoned.Insert(pod.UID)
		}
		if task != nil && affinity.IsWanted(pod, task) && d.Now.Sub(cmp.Or(task.Started, pod.Created)) >= affinity.Patience {
			tasks = append(tasks, waitingTask{task, pod})
		}
	}
	return tasks, abandoned, nil
}

func (d *Doctor) situationIn(
	ctx context.Context, namespace string, tasks []*workload.Pod, nodes []*affinity.Node,
) (affinity.Situation, error) {
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(pod *workload.Pod) bool { return pod.Namespace != namespace })
	assistantPods, podsErr := cluster.AssistantPods.List(ctx, d.Client, namespace)
	assistants, assistantsErr := cluster.Assistants.List(ctx, d.Client, namespace)
	claims, claimsErr := volumeapi.Claims.List(ctx, d.Client, namespace)
	situation := affinity.Situation{Now: d.Now, Nodes: nodes, Pods: append(tasks, assistantPods...), Assistants: assistants, Claims: claims}
	return situation, errors.Join(podsErr, assistantsErr, claimsErr)
}

func (d *Doctor) remedyFor(decision affinity.Decision) string {
	switch {
	case decision.Verb == affinity.Report:
		return decision.Remedy
	case d.installed:
		return "check that affinity.mode is Enforce, that affinity.moveAssistants is true and that usher's rules cover the namespace; or " +
			decision.Remedy
	default:
		return d.remedy("affinity", decision.Remedy)
	}
}

// onceReader reads each node's pods once.
type onceReader struct {
	affinityapi.Client

	pods map[string][]*workload.Pod
}

func (r *onceReader) ListPodsOn(ctx context.Context, node string) (pods []*workload.Pod, err error) {
	pods, isRead := r.pods[node]
	if !isRead {
		pods, err = r.Client.ListPodsOn(ctx, node)
		r.pods[node] = pods
	}
	return pods, err
}
