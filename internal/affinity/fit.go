package affinity

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/workload"
)

// obstacle says why the task's pod could not run on the node however long it waited, or returns "".
func (d *decider) obstacle(pod *workload.Pod, n *Node) string {
	if why := n.refuses(pod.Placement); why != "" {
		return why
	}
	if claim := d.unreachable(pod, n); claim != "" {
		return "cannot reach the volume of claim " + claim
	}
	return d.tooSmall(pod, n)
}

func (d *decider) tooSmall(pod *workload.Pod, n *Node) string {
	if name := n.lacks(d.wanted(pod), d.used(pod, n, d.staysOn)); name != "" {
		return fmt.Sprintf("has too little %s for the task", name)
	}
	return ""
}

// hasRoom reports whether the pod, its assistant and that one's companions fit on the node just now.
func (d *decider) hasRoom(pod *workload.Pod, n *Node) bool {
	wanted := d.wanted(pod)
	for _, other := range d.companions {
		if n != d.here && n != other.here {
			wanted = append(wanted, other.assistant.Requests)
		}
	}
	return n.lacks(wanted, d.used(pod, n, func(*workload.Pod) bool { return true })) == ""
}

// waitsOnlyForItsRun reports whether the pod would have room on its assistant's node, but for the other tasks of its run.
func (d *decider) waitsOnlyForItsRun() bool {
	own := d.pod.Labels[v1alpha1.LabelPipelineRun]
	isStranger := func(pod *workload.Pod) bool {
		isOfItsRun := pod.AnyAssistant() == d.assistant.Name || own != "" && pod.Labels[v1alpha1.LabelPipelineRun] == own
		return pod.Namespace != d.pod.Namespace || !isOfItsRun
	}
	return d.here.lacks(d.wanted(d.pod), d.used(d.pod, d.here, isStranger)) == ""
}

func (d *decider) wanted(pod *workload.Pod) []corev1.ResourceList {
	// A device that no node lists may come from Dynamic Resource Allocation. Only the scheduler knows where that is.
	requests := maps.Clone(pod.Requests)
	maps.DeleteFunc(requests, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return strings.Contains(string(name), "/") && !d.isOnSomeNode(name)
	})
	if d.assistant == nil {
		return []corev1.ResourceList{requests}
	}
	return []corev1.ResourceList{requests, d.assistant.Requests}
}

func (d *decider) isOnSomeNode(name corev1.ResourceName) bool {
	if d.listed == nil {
		d.listed = sets.New[corev1.ResourceName]()
		for _, n := range d.Nodes {
			d.listed.Insert(slices.Collect(maps.Keys(n.Allocatable))...)
		}
	}
	return d.listed.Has(name)
}

// used returns the requests of the node's other pods that count.
func (d *decider) used(pod *workload.Pod, n *Node, counts func(*workload.Pod) bool) []corev1.ResourceList {
	var requests []corev1.ResourceList
	for _, other := range d.PodsOn[n.Name] {
		wouldBeEvicted := other.Priority < pod.Priority && !pod.NeverPreempts
		if other.UID != pod.UID && !d.isOwnAssistant(other) && !wouldBeEvicted && counts(other) {
			requests = append(requests, other.Requests)
		}
	}
	return requests
}

func (d *decider) isOwnAssistant(pod *workload.Pod) bool {
	return d.assistant != nil && pod.Namespace == d.assistant.Namespace && pod.PodOfAssistant() == d.assistant.Name
}

// staysOn reports whether waiting for a pod to end is pointless. An assistant with no task beside it may be waiting for room too.
func (d *decider) staysOn(pod *workload.Pod) bool {
	isItsTask := func(task *workload.Pod) bool {
		return task.Namespace == pod.Namespace && task.AnyAssistant() == pod.PodOfAssistant()
	}
	isAtWork := pod.PodOfAssistant() != "" && slices.ContainsFunc(d.PodsOn[pod.Node], isItsTask)
	return pod.Lasting && !pod.Stopping() && !isAtWork
}

// claimsWith are all that have to be on the pod's node: its own, and its assistant's.
func (d *decider) claimsWith(pod *workload.Pod) []string {
	if d.assistant == nil {
		return pod.Claims
	}
	return slices.Concat(pod.Claims, d.assistant.Claims)
}

// unreachable returns a claim whose volume is not on the node and cannot get there, or "".
func (d *decider) unreachable(pod *workload.Pod, n *Node) string {
	for _, claim := range d.claimsWith(pod) {
		volume := d.Volumes[claim]
		if volume == nil {
			continue
		}
		leavesDataBehind := volume.OnSomeHost && d.assistant != nil && n != d.here
		if leavesDataBehind || !n.matches(nil, volume.Nodes) {
			return claim
		}
	}
	return ""
}

// nodeLocal returns a claim whose volume never leaves its node, or "".
func (d *decider) nodeLocal(pod *workload.Pod) string {
	for _, claim := range d.claimsWith(pod) {
		if volume := d.Volumes[claim]; volume != nil {
			isHeldByHost := volume.OnSomeHost && d.assistant != nil
			if isHeldByHost || slices.ContainsFunc(d.Nodes, volume.isLocalTo) {
				return claim
			}
		}
	}
	return ""
}

// occupants are the other runs' assistants that isolation keeps this one away from on the node.
func (d *decider) occupants(n *Node) []*workload.Pod {
	return filter(d.Pods, func(pod *workload.Pod) bool {
		if pod.Node != n.Name || pod.PodOfAssistant() == "" || d.isOwnAssistant(pod) {
			return false
		}
		other := d.assistantNamed(pod.PodOfAssistant())
		repels := other != nil && other.Isolates
		return d.assistant.Isolates || repels
	})
}

func (d *decider) isTaken(n *Node) bool { return len(d.occupants(n)) > 0 }
