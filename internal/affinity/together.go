package affinity

import (
	"slices"

	"github.com/tekton-usher/usher/internal/workload"
)

// Runs that share a disk work side by side only on one node. So their assistants move together, or not at all.

// deciderFor looks at another run's assistant. If no task waits for it, a pod that asks for nothing stands for its next task.
func (d *decider) deciderFor(a *workload.Assistant) *decider {
	other := newDecider(d.Situation, find(d.tasksOf(a.Name), d.needsANode), a)
	if other.pod == nil {
		other.pod = &workload.Pod{Namespace: a.Namespace, Owner: d.pod.Owner, Placement: other.record.Original}
	}
	return other
}

func (s *Situation) needsANode(task *workload.Pod) bool {
	return IsWaiting(task) && !task.Scheduled() && !s.Abandoned.Has(task.UID)
}

func (d *decider) findCompanions() {
	if d.assistant == nil || d.companions != nil {
		return
	}
	isSharedDisk := func(claim string) bool { return slices.Contains(d.assistant.Claims, claim) && d.isDisk(claim) }
	for _, a := range d.Assistants {
		if a == d.assistant || a.Deleting || !slices.ContainsFunc(a.Claims, isSharedDisk) {
			continue
		}
		// Some storage is mounted on two nodes whatever its claim says.
		other := d.deciderFor(a)
		if areApart := d.hasStarted() && other.hasStarted() && other.here != d.here; other.assistantPod != nil && !areApart {
			d.companions = append(d.companions, other)
		}
	}
}

func (d *decider) hasStarted() bool { return d.assistantPod != nil && d.assistantPod.Started }

// waitsForDiskOn returns the node on which a task of the assistant's is scheduled and waits, or "". It cannot leave that node.
func (d *decider) waitsForDiskOn() string {
	task := find(d.tasksOf(d.assistant.Name), func(task *workload.Pod) bool { return IsWaiting(task) && task.Scheduled() })
	if task == nil || d.hasStarted() {
		return ""
	}
	return task.Node
}

// suitableForCompanions returns those of the nodes on which the companions can be too.
func (d *decider) suitableForCompanions(nodes []*Node) []*Node {
	var awaitedOn []string
	for _, other := range d.companions {
		if d.assistant.Isolates || other.assistant.Isolates {
			return nil
		}
		if node := other.waitsForDiskOn(); node != "" {
			awaitedOn = append(awaitedOn, node)
		} else {
			nodes = other.suitableAmong(nodes, other.pod)
		}
	}
	return filter(nodes, func(n *Node) bool { return len(awaitedOn) == 0 || slices.Contains(awaitedOn, n.Name) })
}

// isACompanionsTurn leaves the choice of a node to the oldest of the tasks that are stuck together.
func (d *decider) isACompanionsTurn() bool {
	return slices.ContainsFunc(d.companions, func(other *decider) bool {
		if other.here != d.here || other.pod.Refusal == "" || compareAge(other.pod, d.pod) > 0 {
			return false
		}
		other.findCompanions()
		d.restsOn(other.target(other.pod))
		return other.canBeHelped(other.pod)
	})
}

// movingTo returns the assistants that have to change nodes, this one first.
func (d *decider) movingTo(target *Node) []*decider {
	mustMove := func(other *decider) bool { return other.here != target && other.waitsForDiskOn() == "" }
	return append([]*decider{d}, filter(d.companions, mustMove)...)
}

// fetchDisk moves another run's idle assistant, which has the disk, to the node on which this task waits for it.
// That run may be waiting for the very slot that this task has.
func (d *decider) fetchDisk(holder *workload.Pod, target *Node, stuck Decision) Decision {
	a := d.assistantNamed(holder.PodOfAssistant())
	if a == nil || a.Isolates || holder.Stopping() {
		return stuck
	}
	other := d.deciderFor(a)
	other.findCompanions()
	d.restsOn(target)
	if len(other.suitableForCompanions(other.suitableAmong([]*Node{target}, other.pod))) == 0 || !other.hasRoom(other.pod, target) {
		return stuck
	}
	move := other.moveTo(target, stuck.Cause)
	d.unread = append(d.unread, other.unread...)
	if move.Verb != Pin && move.Verb != Evict {
		return stuck
	}
	move.MustLast = !other.isPinnedTo(target) // Its run may only be between two tasks.
	return move
}
