package affinity

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

const (
	// maxMoves is how often an assistant is moved for one task.
	maxMoves = 5
	// pinPatience is how long the scheduler may refuse an assistant the node that usher chose. It backs off for up to ten seconds.
	pinPatience = 30 * time.Second
	// busyPatience is how long a task waits for room on its assistant's node, while another node has some.
	busyPatience = 30 * time.Second
)

// moveTo takes the next step of a move, unless something still needs the claims where they are.
// Each assistant that has to go is pinned, and then all their pods are deleted in one step.
func (d *decider) moveTo(target *Node, cause string) Decision {
	moving := d.movingTo(target)
	var remedies []string
	for _, m := range moving {
		d.restsOn(m.here)
		if wait, isNeeded := m.neededHere(cause); isNeeded {
			return wait
		}
		remedies = append(remedies, moveByHand(m.assistant, target))
	}
	move := Decision{Cause: cause, Node: target.Name, Assistant: d.assistant, Remedy: strings.Join(remedies, " && ")}
	if m := find(moving, func(m *decider) bool { return !m.isPinnedTo(target) }); m != nil {
		if m.record.Moves[m.pod.Owner.Name] >= maxMoves {
			return report(fmt.Sprintf("%s, after %d moves for this task", cause, maxMoves), "run it again once the nodes have settled")
		}
		move.Verb, move.Assistant, move.Pinning = Pin, m.assistant, m.record.pinning(m.pod, target.Name)
		return move
	}
	for _, m := range moving {
		if m.assistant.Revision == "" {
			return Decision{} // Kubernetes could still make the next pod from the old template.
		}
		if !m.assistant.IsCurrent(m.assistantPod) && !m.assistantPod.Stopping() {
			move.Verb, move.Evictions = Evict, append(move.Evictions, m.assistantPod)
		}
	}
	if move.Verb != Evict {
		return report(cause+", although it is pinned to node "+target.Name, "look for a policy that changes where pods are placed")
	}
	return move
}

func (d *decider) isPinnedTo(target *Node) bool {
	// A scheduled task needs only the volume, which is free even if its node no longer takes the assistant.
	return d.record.Node == target.Name && (d.pod.Scheduled() || target.refuses(d.assistant.Placement) == "")
}

// unpin gives up a move that has left the assistant without a node. Unpinned, it is visible to an autoscaler again.
func (d *decider) unpin(cause string) Decision {
	r := d.record
	r.Refused = append(slices.Clone(r.Refused), r.Node)
	return Decision{Verb: Unpin, Cause: cause, Pinning: r.unpinning(), Remedy: "remove the node affinity of StatefulSet " + d.assistant.Name}
}

// neededHere finds a pod on the assistant's node that depends on the assistant or on its claims. Other assistants move along.
func (d *decider) neededHere(cause string) (wait Decision, isNeeded bool) {
	if d.here == nil {
		return Decision{}, false
	}
	d.restsOn(d.here)
	for _, pod := range slices.Concat(d.Pods, d.PodsOn[d.here.Name]) {
		if pod.Namespace != d.pod.Namespace || pod.Node != d.here.Name || pod.PodOfAssistant() != "" {
			continue
		}
		shared := slices.IndexFunc(pod.Claims, func(claim string) bool { return slices.Contains(d.assistant.Claims, claim) })
		switch isOwnTask := pod.AnyAssistant() == d.assistant.Name; {
		case isOwnTask && d.Abandoned.Has(pod.UID):
			return report(fmt.Sprintf("%s, and pod %s is left there by a task that has ended", cause, pod.Name), "delete that pod"), true
		case isOwnTask:
			return Decision{}, true
		case shared >= 0:
			return report(fmt.Sprintf("%s, and pod %s uses claim %s there", cause, pod.Name, pod.Claims[shared]),
				"wait for that pod to end, or give this run a claim of its own"), true
		}
	}
	return Decision{}, false
}

// untie leaves the pod's node to the scheduler and the autoscaler, where the assistant can follow to any node. Otherwise it is stuck.
func (d *decider) untie(stuck Decision) Decision {
	_, isConfined := d.allowed(d.pod)
	if d.assistant.Isolates || isConfined || d.nodeLocal(d.pod) != "" || len(d.companions) > 0 {
		return stuck
	}
	if wait, isNeeded := d.neededHere(stuck.Cause); isNeeded {
		return wait
	}
	stuck.Verb, stuck.MustLast = Untie, true
	return stuck
}

// Untying is the change to a TaskRun after which Tekton builds its pod without the affinity to its assistant.
func Untying(assistant string) run.Change {
	var change run.Change
	change.DropAnnotation(v1alpha1.AnnotationAssistant)
	change.SetAnnotation(v1alpha1.AnnotationFollowedBy, assistant)
	return change
}
