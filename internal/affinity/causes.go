package affinity

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/workload"
)

const optOut = "annotate the task with " + v1alpha1.AnnotationAffinity + ": " + v1alpha1.AffinityNone +
	" if its storage can be mounted on many nodes"

func report(cause, remedy string) Decision {
	return Decision{Verb: Report, Cause: cause, Remedy: remedy}
}

// moveByHand relies on the rolling update that Tekton's StatefulSet has, and deletes the pod for when it has not.
func moveByHand(a *workload.Assistant, n *Node) string {
	const selector = `{"spec":{"template":{"spec":{"nodeSelector":{"$patch":"replace",%q:%q},` +
		`"tolerations":[{"operator":"Exists"}],"affinity":{"nodeAffinity":null}}}}}`
	return fmt.Sprintf("kubectl -n %[1]s patch statefulset %[2]s -p '%[3]s' && kubectl -n %[1]s delete pod %[2]s-0 --ignore-not-found",
		a.Namespace, a.Name, fmt.Sprintf(selector, corev1.LabelHostname, n.Labels[corev1.LabelHostname]))
}

// claimProblem finds a claim that no node can help with. It comes first, since moving an assistant would let a deleted claim go.
func (d *decider) claimProblem() (problem Decision, found bool) {
	for _, name := range d.claimsWith(d.pod) {
		switch claim := d.claim(name); {
		case d.pod.Scheduled() && (claim == nil || claim.Terminating()):
			return Decision{}, true
		case claim == nil:
			return report("claim "+name+" does not exist", "create that claim, or correct the workspace and run it again"), true
		case claim.Terminating():
			return report("claim "+name+" is being deleted", "cancel the run, and run it again with a new claim"), true
		case slices.Contains(claim.AccessModes, corev1.ReadWriteOncePod) && slices.Contains(d.pod.Claims, name) && !d.pod.Scheduled():
			holder := find(d.Pods, func(pod *workload.Pod) bool { return pod.PodOfAssistant() != "" && slices.Contains(pod.Claims, name) })
			if holder != nil {
				return report(fmt.Sprintf("claim %s is ReadWriteOncePod, and the affinity assistant %s has it", name, holder.PodOfAssistant()),
					"use ReadWriteOnce, or set Tekton's coschedule to disabled"), true
			}
		}
	}
	return Decision{}, false
}

// unboundOr blames a claim that has no volume yet, unless the scheduler refuses the pod for another reason.
func (d *decider) unboundOr(pod *workload.Pod, otherwise Decision) Decision {
	if pod.Refusal != "" && !strings.Contains(strings.ToLower(pod.Refusal), "volume") {
		return otherwise
	}
	for _, name := range pod.Claims {
		if claim := d.claim(name); claim != nil && !claim.Bound {
			return report("claim "+name+" has no volume", "check its storage class, and see why with kubectl describe pvc "+name)
		}
	}
	return otherwise
}

// assistantIsStopping never forces the deletion: on a node that is cut off, the volume may still be in use.
func (d *decider) assistantIsStopping() Decision {
	own := d.assistantPod
	if d.Now.Before(own.GraceEnds) {
		return Decision{}
	}
	return report(fmt.Sprintf("the pod of its affinity assistant %s does not stop on node %s", d.assistant.Name, own.Node),
		"if that node is down for good, delete it or give it the taint "+corev1.TaintNodeOutOfService)
}

// decideUntied is for an unscheduled pod that needs no assistant. Of one that never had any, only its workspace is usher's business.
func (d *decider) decideUntied() Decision {
	if d.pod.Refusal == "" || d.pod.Preempting {
		return d.unboundOr(d.pod, Decision{})
	}
	if stuck, found := d.heldBackByVolume("no node has room for it and its volume"); found {
		return stuck
	}
	if d.pod.Follower != "" {
		nowhere := report("the scheduler finds no node for it: "+d.pod.Refusal, "add a node that suits it, or change what it asks for")
		return d.unboundOr(d.pod, nowhere)
	}
	return d.unboundOr(d.pod, Decision{})
}

// heldBackByVolume finds that the pod would suit a node, but none that its volumes can reach.
func (d *decider) heldBackByVolume(cause string) (stuck Decision, found bool) {
	claim := ""
	for _, n := range d.Nodes {
		if n.refuses(d.pod.Placement) != "" || d.tooSmall(d.pod, n) != "" {
			continue
		}
		if claim = d.unreachable(d.pod, n); claim == "" {
			return Decision{}, false
		}
	}
	const remedy = "make the volume's node fit the task, or run it again on storage that can move, or with one node selector for all its tasks"
	if local := d.nodeLocal(d.pod); local != "" {
		return report(fmt.Sprintf("%s; the volume of claim %s cannot leave its node", cause, local), remedy), true
	}
	return report(fmt.Sprintf("%s; the volume of claim %s can reach no node that suits the task", cause, claim),
		"add such a node in the volume's zone, or run it again with one node selector for all its tasks"), claim != ""
}

// nowhereToGo is for a pod that no move helps.
func (d *decider) nowhereToGo(cause string) Decision {
	suitable := d.suitable(d.pod)
	switch free := slices.DeleteFunc(slices.Clone(suitable), d.isTaken); {
	case slices.ContainsFunc(free, func(n *Node) bool { return d.hasRoom(d.pod, n) }):
		return report(cause+"; the runs that share its claim must move together, and no node with room suits them all",
			"wait for those runs to end, or give this run a claim of its own")
	case len(free) > 0:
		return d.untie(report(cause+"; each other node that suits the task is busy", "wait for other pods to end, or add a node"))
	case len(suitable) > 0:
		return report(cause+"; each node that suits the task has another run, and runs are kept apart",
			"wait for such a run to end, or add a node")
	}
	if stuck, found := d.heldBackByVolume(cause); found {
		return d.untie(stuck)
	}
	if _, isConfined := d.allowed(d.pod); isConfined {
		return report(cause+"; no node that the assistant's own selector allows suits the task",
			"add such a node, or give the task a node selector of its own")
	}
	return d.untie(report(cause+"; no other node suits the task", "add a node that does, or change what the task asks for"))
}

// heldElsewhere finds a pod on another node that has a claim of this pod's which only one node can mount.
// Its own assistant comes first, and another's last.
func (d *decider) heldElsewhere() (claim string, holder *workload.Pod) {
	for _, name := range d.pod.Claims {
		if !d.isDisk(name) {
			continue
		}
		for _, pod := range d.Pods {
			isElsewhere := pod.Scheduled() && pod.Node != d.pod.Node && slices.Contains(pod.Claims, name)
			switch {
			case isElsewhere && d.isOwnAssistant(pod):
				return name, pod
			case isElsewhere && pod.Started && (holder == nil || holder.PodOfAssistant() != ""):
				claim, holder = name, pod
			}
		}
	}
	return claim, holder
}
