package affinity

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/tekton-usher/usher/internal/workload"
)

// Node is usher's view of a node.
type Node struct {
	Name   string
	Labels map[string]string
	// Taints include the one that a cordon stands for.
	Taints      []corev1.Taint
	Allocatable corev1.ResourceList
}

// NodeOf returns the view of a node.
func NodeOf(node *corev1.Node) *Node {
	view := &Node{Name: node.Name, Labels: node.Labels, Taints: node.Spec.Taints, Allocatable: node.Status.Allocatable}
	if node.Spec.Unschedulable {
		view.Taints = slices.Insert(view.Taints, 0, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	return view
}

// matches takes a selector that cannot be parsed as no match, as the scheduler does.
func (n *Node) matches(nodeSelector map[string]string, required *corev1.NodeSelector) bool {
	affinity := &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}}
	matches, _ := nodeaffinity.NewRequiredNodeAffinity(nodeSelector, affinity).Match(node)
	return matches
}

func (n *Node) isSelectedBy(p workload.Placement) bool {
	return n.matches(p.NodeSelector, p.NodeAffinity)
}

func (n *Node) isSizedLike(other *Node) bool {
	return n.Allocatable.Cpu().Equal(*other.Allocatable.Cpu()) && n.Allocatable.Memory().Equal(*other.Allocatable.Memory())
}

// untolerated returns a taint with one of the effects that the placement does not tolerate.
func (n *Node) untolerated(p workload.Placement, effects ...corev1.TaintEffect) (taint corev1.Taint, found bool) {
	hasEffect := func(t *corev1.Taint) bool { return slices.Contains(effects, t.Effect) }
	return scheduling.FindMatchingUntoleratedTaint(logr.Discard(), n.Taints, p.Tolerations, hasEffect, true)
}

// refuses says why the node will not take a pod with this placement, or returns "".
func (n *Node) refuses(p workload.Placement) string {
	taint, isTainted := n.untolerated(p, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)
	switch {
	case !n.isSelectedBy(p):
		return "does not match the task's node selector or affinity"
	case isTainted && taint.Key == corev1.TaintNodeUnschedulable:
		return "is cordoned"
	case isTainted:
		return "has the taint " + taint.ToString()
	default:
		return ""
	}
}

// lacks returns a resource that the node has too little of for the wanted requests, beside the used ones, or "". Each list is one pod's.
func (n *Node) lacks(wanted, used []corev1.ResourceList) corev1.ResourceName {
	if int64(len(wanted)+len(used)) > n.Allocatable.Pods().Value() {
		return corev1.ResourcePods
	}
	asked, taken := sum(wanted), sum(used)
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		total := asked[name]
		if total.IsZero() {
			continue
		}
		total.Add(taken[name])
		if total.Cmp(n.Allocatable[name]) > 0 {
			return name
		}
	}
	return ""
}

func sum(lists []corev1.ResourceList) corev1.ResourceList {
	totals := corev1.ResourceList{}
	for _, list := range lists {
		for name, quantity := range list {
			total := totals[name]
			total.Add(quantity)
			totals[name] = total
		}
	}
	return totals
}

// Volume is usher's view of a PersistentVolume.
type Volume struct {
	// Nodes selects those that can reach the volume. Nil is all.
	Nodes *corev1.NodeSelector
	// OnSomeHost is true of a host path with no node affinity. Any node would mount it, and only one has its data.
	OnSomeHost bool
}

// VolumeOf returns the view of a PersistentVolume.
func VolumeOf(pv *corev1.PersistentVolume) *Volume {
	if pv.Spec.NodeAffinity != nil && pv.Spec.NodeAffinity.Required != nil {
		return &Volume{Nodes: pv.Spec.NodeAffinity.Required}
	}
	// Volumes from before CSI have their zone only as a label, with two underscores between several.
	for _, label := range []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone} {
		if zones := pv.Labels[label]; zones != "" {
			inZone := corev1.NodeSelectorRequirement{
				Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: strings.Split(zones, "__"),
			}
			return &Volume{Nodes: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{inZone}}},
			}}
		}
	}
	return &Volume{OnSomeHost: pv.Spec.HostPath != nil}
}

// isLocalTo reports whether the volume's affinity names this very node. Each driver has a label of its own for that.
func (v *Volume) isLocalTo(n *Node) bool {
	if v.Nodes == nil {
		return false
	}
	namesNode := func(r corev1.NodeSelectorRequirement) bool {
		isNamed := slices.Contains(r.Values, n.Name) || slices.Contains(r.Values, n.Labels[corev1.LabelHostname])
		return r.Operator == corev1.NodeSelectorOpIn && isNamed
	}
	return slices.ContainsFunc(v.Nodes.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, namesNode) || slices.ContainsFunc(term.MatchFields, namesNode)
	})
}
