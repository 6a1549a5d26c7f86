package affinity

import (
	"slices"

	"github.com/tekton-usher/usher/internal/workload"
)

// Where runs are kept apart, an assistant keeps a node to itself until its run ends.
// If that run waits for the slot of a task that needs the node, neither would end. So its assistant starts again elsewhere, or later.

// givesWay reports whether the pod is the assistant of a run that may be waiting for this task, and that loses nothing by leaving.
func (d *decider) givesWay(other *workload.Pod) bool {
	name := other.PodOfAssistant()
	leavesDataBehind := slices.ContainsFunc(other.Claims, func(claim string) bool {
		return d.Volumes[claim] != nil && d.Volumes[claim].OnSomeHost
	})
	switch {
	case !d.assistant.Isolates:
		return false
	case d.AtGate.Has(name):
		return true // It has had no task yet.
	default:
		return d.HasSlot.Has(d.pod.UID) && d.HasHeldTask.Has(name) && len(d.tasksOf(name)) == 0 && !leavesDataBehind
	}
}

// canBeHad reports whether the node is free of other runs, or can be made so.
func (d *decider) canBeHad(n *Node) bool {
	return !slices.ContainsFunc(d.occupants(n), func(other *workload.Pod) bool { return !d.givesWay(other) })
}

// clearTheWay comes once this task's assistant waits, so that the scheduler gives it the node before the other is back.
func (d *decider) clearTheWay() (eviction Decision, found bool) {
	if d.assistantPod == nil || d.assistantPod.Started {
		return Decision{}, false
	}
	other := find(d.Pods, func(other *workload.Pod) bool {
		isBesideThePoint := d.record.Node != "" && !d.assistantPod.Scheduled() && other.Node != d.record.Node
		return mayKeepFromStarting(other, d.assistantPod) && !isBesideThePoint && !other.Stopping() && d.givesWay(other)
	})
	if other == nil {
		return Decision{}, false
	}
	return Decision{
		Verb: Evict, Evictions: []*workload.Pod{other}, MustLast: true, Remedy: "delete pod " + other.Name,
		Cause: "pod " + other.Name + ", whose run waits for a slot, has the node or the disk that its affinity assistant needs",
	}, true
}
