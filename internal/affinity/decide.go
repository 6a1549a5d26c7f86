package affinity

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/tekton-usher/usher/internal/run"
)

// Verb is what to do for a task's pod that has not started.
type Verb string

// The verbs. A move is Pin and then Evict, and each is decided afresh.
const (
	// Wait means that the pod needs no help, or that it is another task's turn.
	Wait Verb = ""
	// Pin points the assistant's pod template to another node.
	Pin Verb = "Pin"
	// Evict deletes the assistant's pod, which Kubernetes then makes from that template.
	Evict Verb = "Evict"
	// Untie rebuilds the task's pod without its affinity to the assistant, which hides it from autoscalers. The assistant follows it.
	Untie Verb = "Untie"
	// Report means that usher cannot help.
	Report Verb = "Report"
)

// Decision is the next step for one pod.
type Decision struct {
	Verb Verb
	// Cause and Remedy are for a person. With any verb but Report, Remedy is how to do without usher.
	Cause, Remedy string

	Assistant    *run.Assistant
	AssistantPod *run.Pod
	// Node is where the assistant goes, and Pinning how.
	Node    string
	Pinning Pinning

	// Unread are nodes that the decision took for empty. It stands only when there are none.
	Unread []string
}

type decider struct {
	*Situation

	pod *run.Pod
	// assistant, its pod and the node that it is on may each be nil.
	assistant    *run.Assistant
	assistantPod *run.Pod
	here         *Node
	record       record
	unread       []string
}

// Decide says how to get a task's pod and its affinity assistant onto one node, or why that cannot be done.
// An assistant that does not exist is for Diagnose.
func Decide(s Situation, pod *run.Pod) Decision {
	if !IsWaiting(pod) {
		return Decision{}
	}
	d := &decider{Situation: &s, pod: pod, assistant: s.assistantNamed(pod.AnyAssistant())}
	if d.assistant != nil {
		d.record, d.assistantPod = recordOf(d.assistant), find(s.Pods, d.isOwnAssistant)
	}
	if d.assistantPod != nil {
		d.here = s.node(d.assistantPod.Node)
	}
	decision := d.decide()
	decision.Assistant, decision.AssistantPod, decision.Unread = d.assistant, d.assistantPod, d.unread
	return decision
}

func (d *decider) decide() Decision {
	if problem, found := d.claimProblem(); found {
		return problem
	}
	switch {
	case d.assistantPod != nil && d.assistantPod.Stopping():
		return d.assistantIsStopping()
	case d.pod.Scheduled():
		return d.decideScheduled()
	case d.pod.Assistant == "":
		return d.decideUntied()
	case d.assistant == nil, d.pod.Refusal == "", d.pod.Preempting:
		return Decision{}
	case d.assistantPod == nil:
		return d.untie(report(fmt.Sprintf("its affinity assistant %s has no pod", d.assistant.Name),
			"see why with kubectl describe statefulset "+d.assistant.Name))
	case !d.assistantPod.Scheduled():
		return d.decideUnscheduledAssistant()
	case d.here == nil:
		return Decision{} // Kubernetes removes the pods of a node that is gone.
	default:
		return d.decideScheduledAssistant()
	}
}

// restsOn notes a node whose pods the decision depends on.
func (d *decider) restsOn(n *Node) {
	if n != nil && !d.isRead(n) && len(d.PodsOn) < maxInspected && !slices.Contains(d.unread, n.Name) {
		d.unread = append(d.unread, n.Name)
	}
}

func (d *decider) decideScheduledAssistant() Decision {
	d.restsOn(d.here)
	where := fmt.Sprintf("its affinity assistant %s is on node %s", d.assistant.Name, d.here.Name)
	if obstacle := d.obstacle(d.pod, d.here); obstacle != "" {
		return d.relocate(where + ", which " + obstacle)
	}
	if !d.hasRoom(d.pod, d.here) {
		return report(where+", which is busy", "wait for other pods there to end, or lower the task's requests")
	}
	// The scheduler knows more than usher does, such as host ports and anti-affinity. Untied, the pod is its to place.
	return d.untie(report(where+", and the scheduler says: "+d.pod.Refusal, "remove that obstacle, or "+optOut))
}

func (d *decider) decideUnscheduledAssistant() Decision {
	own := d.assistantPod
	if own.Refusal == "" || own.Preempting {
		return d.unboundOr(own, Decision{})
	}
	cause := fmt.Sprintf("its affinity assistant %s cannot be scheduled: %s", d.assistant.Name, own.Refusal)
	waiting := d.unboundOr(own, report(cause, "make room for the assistant, or add a node that suits it"))
	// A pinned assistant waits for one node, and Tekton's own for any that will take it.
	wouldTakeIt := func(n *Node) bool {
		isLost := d.record.Node != "" && d.isTaken(n)
		return n.refuses(own.Placement) == "" && !isLost
	}
	if n := find(d.suitable(d.pod), wouldTakeIt); n != nil {
		d.restsOn(n)
		return waiting
	}
	if d.record.Node == "" && d.target(d.pod) == nil && d.couldShareANode() {
		return waiting // An autoscaler can see the assistant.
	}
	return d.relocate(cause)
}

// couldShareANode is false if the task asks for other nodes than the assistant does.
func (d *decider) couldShareANode() bool {
	own, task := d.assistant.Placement, d.pod.Placement
	return equality.Semantic.DeepEqual(own.NodeSelector, task.NodeSelector) && equality.Semantic.DeepEqual(own.NodeAffinity, task.NodeAffinity)
}

// relocate finds the assistant a node on which the pod can run.
func (d *decider) relocate(cause string) Decision {
	target := d.target(d.pod)
	if target == nil {
		return d.nowhereToGo(cause)
	}
	if d.isAnothersTurn() {
		return Decision{}
	}
	d.restsOn(target)
	return d.moveTo(target, cause)
}

// isAnothersTurn keeps tasks from pulling the assistant back and forth. First come those
// that are scheduled, then those that can run where it is, and then the oldest that a move helps.
func (d *decider) isAnothersTurn() bool {
	isOlder := true
	for _, task := range d.tasksOf(d.assistant.Name) {
		switch {
		case task.UID == d.pod.UID:
			isOlder = false
		case task.Scheduled():
			return true
		case !IsWaiting(task) || task.Assistant == "":
		case d.here != nil && d.obstacle(task, d.here) == "":
			return true
		case isOlder && d.canBeHelped(task):
			return true
		}
	}
	return false
}

func (d *decider) canBeHelped(task *run.Pod) bool {
	target := d.target(task)
	d.restsOn(target)
	lacksClaim := slices.ContainsFunc(task.Claims, func(name string) bool { return d.claim(name) == nil })
	isSpent := target != nil && d.record.Moves[task.Owner.Name] >= maxMoves && target.Name != d.record.Node
	return target != nil && !lacksClaim && !isSpent
}

// decideScheduled is for a pod that has a node, and may be waiting for a volume that is attached to another.
func (d *decider) decideScheduled() Decision {
	claim, holder := d.heldElsewhere()
	if holder == nil {
		return Decision{}
	}
	cause := fmt.Sprintf("it is on node %s, and pod %s has its claim %s on node %s", d.pod.Node, holder.Name, claim, holder.Node)
	target := d.node(d.pod.Node)
	if !d.isOwnAssistant(holder) || target == nil || d.isTaken(target) || d.unreachable(d.pod, target) != "" {
		return report(cause, "wait for that pod to end, or use storage that many nodes can mount")
	}
	isAhead := func(task *run.Pod) bool { return IsWaiting(task) && task.Scheduled() }
	if first := find(d.tasksOf(d.assistant.Name), isAhead); first != nil && first.UID != d.pod.UID {
		return Decision{}
	}
	return d.moveTo(target, cause)
}

// moveTo takes the next step of a move, unless something still needs the assistant's claims where they are.
func (d *decider) moveTo(target *Node, cause string) Decision {
	if wait, isNeeded := d.neededHere(cause); isNeeded {
		return wait
	}
	move := Decision{Cause: cause, Node: target.Name, Remedy: moveByHand(d.assistant, target.Name)}
	isPinned := d.record.Node == target.Name && target.refuses(d.assistant.Placement) == ""
	switch {
	case !isPinned && d.record.Moves[d.pod.Owner.Name] >= maxMoves:
		return report(fmt.Sprintf("%s, after %d moves for this task", cause, maxMoves), "run it again once the nodes have settled")
	case !isPinned:
		move.Verb, move.Pinning = Pin, d.record.pinning(d.pod, target.Name)
	case d.assistant.Revision == "":
		return Decision{} // Kubernetes could still make the next pod from the old template.
	case d.assistant.IsCurrent(d.assistantPod):
		return report(cause+", although it is pinned to node "+target.Name, "look for a policy that changes where pods are placed")
	default:
		move.Verb = Evict
	}
	return move
}

// neededHere finds a pod on the assistant's node that depends on the assistant or on its claims.
func (d *decider) neededHere(cause string) (wait Decision, isNeeded bool) {
	if d.here == nil {
		return Decision{}, false
	}
	d.restsOn(d.here)
	for _, pod := range slices.Concat(d.Pods, d.PodsOn[d.here.Name]) {
		if pod.Namespace != d.pod.Namespace || pod.Node != d.here.Name || d.isOwnAssistant(pod) {
			continue
		}
		shared := slices.IndexFunc(pod.Claims, func(claim string) bool { return slices.Contains(d.assistant.Claims, claim) })
		switch {
		case pod.AnyAssistant() == d.assistant.Name:
			return Decision{}, true
		case shared >= 0 && !d.isStalledAssistant(pod):
			return report(fmt.Sprintf("%s, and pod %s uses claim %s there", cause, pod.Name, pod.Claims[shared]),
				"wait for that pod to end, or give this run a claim of its own"), true
		}
	}
	return Decision{}, false
}

// isStalledAssistant reports whether the pod is an assistant whose tasks all wait. Two runs on one claim must not wait for each other.
func (d *decider) isStalledAssistant(pod *run.Pod) bool {
	if pod.PodOfAssistant() == "" {
		return false
	}
	tasks := d.tasksOf(pod.PodOfAssistant())
	return len(tasks) > 0 && !slices.ContainsFunc(tasks, func(task *run.Pod) bool { return task.Node == pod.Node })
}

// untie leaves the pod's node to the scheduler and the autoscaler, where the assistant can follow to any node. Otherwise it is stuck.
func (d *decider) untie(stuck Decision) Decision {
	_, isConfined := d.allowed(d.pod)
	if d.assistant.Isolates || isConfined || d.nodeLocal(d.pod) != "" {
		return stuck
	}
	if wait, isNeeded := d.neededHere(stuck.Cause); isNeeded {
		return wait
	}
	stuck.Verb = Untie
	return stuck
}
