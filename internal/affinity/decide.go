package affinity

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/times"
	"github.com/tekton-usher/usher/internal/workload"
)

// Verb is what to do for a task's pod that has not started.
type Verb string

// The verbs. A move is Pin and then Evict, and each is decided afresh.
const (
	// Wait means that the pod needs no help, or that it is another task's turn.
	Wait Verb = ""
	// Pin points the assistant's pod template to another node.
	Pin Verb = "Pin"
	// Unpin gives the assistant's pod template back the placement that Tekton gave it.
	Unpin Verb = "Unpin"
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

	// MustLast is true of a step that is taken only once it has been the decision for a while.
	MustLast bool

	// Assistant is the task's own, unless a Pin is for another that shares its disk.
	Assistant *workload.Assistant
	// Evictions are the pods of all the assistants that move.
	Evictions []*workload.Pod
	// Node is where the assistant goes, and Pinning how. It is empty if that is left to the scheduler.
	Node    string
	Pinning Pinning

	// Unread are nodes that the decision took for empty. It stands only when there are none.
	Unread []string
}

type decider struct {
	*Situation

	pod *workload.Pod
	// assistant, its pod and the node that it is on may each be nil.
	assistant    *workload.Assistant
	assistantPod *workload.Pod
	here         *Node
	record       record
	// companions are the assistants that must move with this one.
	companions []*decider
	unread     []string
	// listed are the resources that the nodes have, once a task has asked for a device.
	listed sets.Set[corev1.ResourceName]
}

// Decide says how to get a task's pod and its affinity assistant onto one node, or why that cannot be done.
// An assistant that does not exist is for Diagnose.
func Decide(s Situation, pod *workload.Pod) Decision {
	if !IsWaiting(pod) {
		return Decision{}
	}
	d := newDecider(&s, pod, s.assistantNamed(pod.AnyAssistant()))
	d.findCompanions()
	decision := d.decide()
	decision.Assistant, decision.Unread = cmp.Or(decision.Assistant, d.assistant), d.unread
	return decision
}

func newDecider(s *Situation, pod *workload.Pod, assistant *workload.Assistant) *decider {
	d := &decider{Situation: s, pod: pod, assistant: assistant}
	if d.assistant != nil {
		d.record, d.assistantPod = recordOf(d.assistant), find(s.Pods, d.isOwnAssistant)
	}
	if d.assistantPod != nil {
		d.here = s.node(d.assistantPod.Node)
	}
	return d
}

func (d *decider) decide() Decision {
	if problem, found := d.claimProblem(); found {
		return problem
	}
	if eviction, found := d.clearTheWay(); found {
		return eviction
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
		if d.waitsOnlyForItsRun() {
			return Decision{}
		}
		waited := d.Now.Sub(times.Latest(d.pod.Created, d.assistantPod.Created))
		if waited >= busyPatience && d.target(d.pod) != nil {
			return d.relocate(where + ", which is busy")
		}
		return report(where+", which is busy", "wait for other pods there to end, or lower the task's requests")
	}
	// The scheduler knows more than usher does, such as host ports and anti-affinity. Untied, the pod is its to place.
	remedy := "remove that obstacle"
	if !d.assistant.Isolates {
		remedy += ", or " + optOut
	}
	return d.untie(report(where+", and the scheduler says: "+d.pod.Refusal, remedy))
}

func (d *decider) decideUnscheduledAssistant() Decision {
	own := d.assistantPod
	if own.Refusal == "" || own.Preempting {
		return d.unboundOr(own, Decision{})
	}
	cause := fmt.Sprintf("its affinity assistant %s cannot be scheduled: %s", d.assistant.Name, own.Refusal)
	waiting := d.unboundOr(own, report(cause, "make room for the assistant, or add a node that suits it"))
	switch wasMoved := len(d.record.Moves) > 0; {
	case d.record.Node != "":
		return d.decidePinnedAssistant(cause, waiting)
	case wasMoved && d.assistant.Revision == "":
		return Decision{}
	case wasMoved && !d.assistant.IsCurrent(own):
		return Decision{Verb: Evict, Evictions: []*workload.Pod{own}, Cause: cause, Remedy: "delete pod " + own.Name}
	}
	if n := find(d.suitable(d.pod), func(n *Node) bool { return n.refuses(own.Placement) == "" }); n != nil {
		d.restsOn(n)
		return waiting
	}
	if d.target(d.pod) == nil && d.couldShareANode() {
		return waiting // An autoscaler can see the assistant.
	}
	return d.relocate(cause)
}

// decidePinnedAssistant is for an assistant that has no node in the middle of a move.
func (d *decider) decidePinnedAssistant(cause string, waiting Decision) Decision {
	own, target := d.assistantPod, d.target(d.pod)
	d.restsOn(target)
	switch {
	case target == nil && slices.ContainsFunc(d.tasksOf(d.assistant.Name), d.canBeHelped):
		return d.nowhereToGo(cause) // The move is another task's.
	case target == nil:
		return d.unpin(cause)
	case target.Name != d.record.Node || target.refuses(own.Placement) != "":
		return d.relocate(cause)
	case d.Now.Sub(own.Created) >= pinPatience:
		return d.unpin(cause) // The scheduler knows more than usher does, such as how many volumes a node can attach.
	default:
		return waiting
	}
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
	if d.isAnothersTurn() || d.isACompanionsTurn() {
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
		case d.Abandoned.Has(task.UID):
		case task.Scheduled():
			return true
		case !IsWaiting(task) || task.Assistant == "":
		case d.here != nil && d.obstacle(task, d.here) == "" && d.hasRoom(task, d.here):
			return true
		case isOlder && d.canBeHelped(task):
			return true
		}
	}
	return false
}

func (d *decider) canBeHelped(task *workload.Pod) bool {
	target := d.target(task)
	d.restsOn(target)
	lacksClaim := slices.ContainsFunc(task.Claims, func(name string) bool { return d.claim(name) == nil })
	isSpent := target != nil && d.record.Moves[task.Owner.Name] >= maxMoves && target.Name != d.record.Node
	return target != nil && !lacksClaim && !isSpent
}

// decideScheduled is for a pod that has a node, and may be waiting for a volume that is attached to another.
func (d *decider) decideScheduled() Decision {
	claim, holder := d.heldElsewhere()
	if holder == nil && d.MountFailure != "" {
		return report(fmt.Sprintf("a volume does not mount on node %s: %s", d.pod.Node, d.MountFailure),
			"create what is missing, or stop what uses the volume on another node; kubectl describe pod "+d.pod.Name+" has more")
	}
	if holder == nil {
		return Decision{}
	}
	cause := fmt.Sprintf("it is on node %s, and pod %s has its claim %s on node %s", d.pod.Node, holder.Name, claim, holder.Node)
	target := d.node(d.pod.Node)
	stuck := report(cause, "wait for that pod to end, or use storage that many nodes can mount")
	switch {
	case target == nil:
		return stuck
	case !d.isOwnAssistant(holder):
		return d.fetchDisk(holder, target, stuck)
	case d.isTaken(target) || d.unreachable(d.pod, target) != "":
		return stuck
	}
	isAhead := func(task *workload.Pod) bool {
		return IsWaiting(task) && task.Scheduled() && !d.Abandoned.Has(task.UID)
	}
	if first := find(d.tasksOf(d.assistant.Name), isAhead); first != nil && first.UID != d.pod.UID {
		return Decision{}
	}
	return d.moveTo(target, cause)
}
