package affinity

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-usher/usher/internal/run"
)

// obstacle says why the task's pod could not run on the node however long it waited, or returns "".
func (d *decider) obstacle(pod *run.Pod, n *Node) string {
	if why := n.refuses(pod.Placement); why != "" {
		return why
	}
	if claim := d.unreachable(pod, n); claim != "" {
		return "cannot reach the volume of claim " + claim
	}
	return d.tooSmall(pod, n)
}

func (d *decider) tooSmall(pod *run.Pod, n *Node) string {
	if name := n.lacks(d.wanted(pod), d.used(pod, n, d.staysOn)); name != "" {
		return fmt.Sprintf("has too little %s for the task", name)
	}
	return ""
}

// hasRoom reports whether the pod and its assistant fit on the node just now.
func (d *decider) hasRoom(pod *run.Pod, n *Node) bool {
	return n.lacks(d.wanted(pod), d.used(pod, n, func(*run.Pod) bool { return true })) == ""
}

func (d *decider) wanted(pod *run.Pod) []corev1.ResourceList {
	if d.assistant == nil {
		return []corev1.ResourceList{pod.Requests}
	}
	return []corev1.ResourceList{pod.Requests, d.assistant.Requests}
}

// used returns the requests of the node's other pods that count. The scheduler would evict those of a lower priority.
func (d *decider) used(pod *run.Pod, n *Node, counts func(*run.Pod) bool) []corev1.ResourceList {
	var requests []corev1.ResourceList
	for _, other := range d.PodsOn[n.Name] {
		if other.UID != pod.UID && !d.isOwnAssistant(other) && other.Priority >= pod.Priority && counts(other) {
			requests = append(requests, other.Requests)
		}
	}
	return requests
}

func (d *decider) isOwnAssistant(pod *run.Pod) bool {
	return d.assistant != nil && pod.Namespace == d.assistant.Namespace && pod.PodOfAssistant() == d.assistant.Name
}

// staysOn reports whether waiting for a pod to end is pointless. An assistant with no task beside it may be waiting for room too.
func (d *decider) staysOn(pod *run.Pod) bool {
	isItsTask := func(task *run.Pod) bool {
		return task.Namespace == pod.Namespace && task.AnyAssistant() == pod.PodOfAssistant()
	}
	isAtWork := pod.PodOfAssistant() != "" && slices.ContainsFunc(d.PodsOn[pod.Node], isItsTask)
	return pod.Lasting && !pod.Stopping() && !isAtWork
}

// claimsWith are all that have to be on the pod's node: its own, and its assistant's.
func (d *decider) claimsWith(pod *run.Pod) []string {
	if d.assistant == nil {
		return pod.Claims
	}
	return slices.Concat(pod.Claims, d.assistant.Claims)
}

// unreachable returns a claim whose volume is not on the node and cannot get there, or "".
func (d *decider) unreachable(pod *run.Pod, n *Node) string {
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
func (d *decider) nodeLocal(pod *run.Pod) string {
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

// isTaken reports whether isolation keeps the assistant off the node, because another run's is there.
func (d *decider) isTaken(n *Node) bool {
	return slices.ContainsFunc(d.Pods, func(pod *run.Pod) bool {
		if pod.Node != n.Name || pod.PodOfAssistant() == "" || d.isOwnAssistant(pod) {
			return false
		}
		other := d.assistantNamed(pod.PodOfAssistant())
		repels := other != nil && other.Isolates
		return d.assistant.Isolates || repels
	})
}

// allowed returns the nodes that the task may be taken to. Admins keep tasks in a pool by the assistant's
// own selector, so that holds, unless the task's selector points elsewhere.
func (d *decider) allowed(pod *run.Pod) (nodes []*Node, isConfined bool) {
	selected := filter(d.Nodes, func(n *Node) bool { return n.isSelectedBy(pod.Placement) })
	inPool := filter(selected, func(n *Node) bool { return n.isSelectedBy(d.record.Original) })
	if len(inPool) == 0 {
		return selected, false
	}
	return inPool, len(inPool) < len(selected)
}

// suitable returns the allowed nodes on which the pod can run, now or when other pods have ended.
func (d *decider) suitable(pod *run.Pod) []*Node {
	allowed, _ := d.allowed(pod)
	return filter(allowed, func(n *Node) bool { return d.obstacle(pod, n) == "" })
}

// target returns the best node to move the assistant to for this pod, or nil.
func (d *decider) target(pod *run.Pod) *Node {
	free := filter(d.suitable(pod), func(n *Node) bool { return !d.isTaken(n) })
	if len(free) == 0 {
		return nil
	}
	if chosen := find(free, func(n *Node) bool { return n.Name == d.record.Node }); chosen != nil {
		return chosen // A move that has begun is finished.
	}
	penalty := func(n *Node) int {
		_, isAvoided := n.untolerated(pod.Placement, corev1.TaintEffectPreferNoSchedule)
		switch {
		case !d.hasRoom(pod, n):
			return 3
		case isAvoided:
			return 2
		case !d.isRead(n):
			return 1 // It only looks empty.
		default:
			return 0
		}
	}
	// The runs of a cordoned node all move at once, and each tries the nodes in an order of its own.
	order := func(n *Node) uint32 { return crc32.ChecksumIEEE([]byte(n.Name + d.assistant.Name)) }
	return slices.MinFunc(free, func(a, b *Node) int {
		return cmp.Or(cmp.Compare(penalty(a), penalty(b)), cmp.Compare(order(a), order(b)))
	})
}

func (d *decider) isRead(n *Node) bool {
	_, isRead := d.PodsOn[n.Name]
	return isRead
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}
