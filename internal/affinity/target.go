package affinity

import (
	"cmp"
	"hash/crc32"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/workload"
)

// allowed returns the nodes that the task may be taken to. Admins keep tasks in a pool by the assistant's
// own selector, so that holds, unless the task's selector points elsewhere.
func (d *decider) allowed(pod *workload.Pod) (nodes []*Node, isConfined bool) {
	pool := d.record.Original
	isInPool := func(n *Node) bool { return n.isSelectedBy(pool) }
	selected := filter(d.Nodes, func(n *Node) bool { return n.isSelectedBy(pod.Placement) })
	inPool := filter(selected, isInPool)
	// A pool without nodes may be scaled to zero, and says nothing of what it lacks.
	asksForWhatItLacks := len(inPool) == 0 && slices.ContainsFunc(d.Nodes, isInPool)
	isConfined = pool.NodeAffinity != nil && !equality.Semantic.DeepEqual(pool.NodeAffinity, pod.Placement.NodeAffinity)
	for key, value := range pool.NodeSelector {
		own, isSet := pod.Placement.NodeSelector[key]
		if isSet && own != value {
			return selected, false
		}
		isConfined = isConfined || !isSet && key != corev1.LabelOSStable
	}
	if asksForWhatItLacks {
		return selected, false
	}
	return inPool, isConfined
}

// suitable returns the allowed nodes on which the pod can run, now or when other pods have ended.
func (d *decider) suitable(pod *workload.Pod) []*Node { return d.suitableAmong(d.Nodes, pod) }

func (d *decider) suitableAmong(nodes []*Node, pod *workload.Pod) []*Node {
	list, _ := d.allowed(pod)
	allowed := sets.New(list...)
	mayBeRead := func(n *Node) bool { return d.isRead(n) || len(d.PodsOn) < maxInspected }
	return filter(nodes, func(n *Node) bool { return allowed.Has(n) && mayBeRead(n) && d.obstacle(pod, n) == "" })
}

// target returns the best node to move the assistant to for this pod, or nil. It has room now, since the old node may be free first.
func (d *decider) target(pod *workload.Pod) *Node {
	free := d.suitableForCompanions(filter(d.suitable(pod), func(n *Node) bool { return d.canBeHad(n) && d.hasRoom(pod, n) }))
	if len(free) == 0 {
		return nil
	}
	if chosen := find(free, func(n *Node) bool { return n.Name == d.record.Node }); chosen != nil {
		return chosen // A move that has begun is finished.
	}
	tooSmall := filter(d.Nodes, func(n *Node) bool { return d.isRead(n) && d.tooSmall(pod, n) != "" })
	penalty := func(n *Node) int {
		_, isAvoided := n.untolerated(pod.Placement, corev1.TaintEffectPreferNoSchedule)
		switch {
		case slices.Contains(d.record.Refused, n.Name):
			return 5
		case d.isTaken(n):
			return 4
		case !d.isRead(n) && slices.ContainsFunc(tooSmall, n.isSizedLike):
			return 3 // It likely has the same DaemonSets.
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
