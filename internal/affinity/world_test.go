package affinity_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/affinity"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

// world is a cluster with one run, whose assistant "own" has the claim "data" on node "a".
type world struct {
	affinity.Situation

	own    *workload.Assistant
	ownPod *workload.Pod
	volume *affinity.Volume
	// others are the pods that are not Tekton's, or in another namespace.
	others []*workload.Pod
	reads  []string
	// lastEvent is what the kubelet has said of a volume.
	lastEvent string
}

func cpus(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

func newWorld() *world {
	w := &world{volume: &affinity.Volume{}}
	w.Now = At(100)
	w.addClaim("data")
	w.addNode("a", "4")
	w.own, w.ownPod = w.addAssistant("own", "a", "data")
	return w
}

func (w *world) addClaim(name string) {
	oneNode := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	w.Claims = append(w.Claims, &volumes.Claim{Name: name, Bound: true, AccessModes: oneNode})
}

func (w *world) addNode(name, cpu string, labels ...string) *affinity.Node {
	n := &affinity.Node{Name: name, Labels: Pairs(append(labels, corev1.LabelHostname+"="+name)...), Allocatable: cpus(cpu)}
	n.Allocatable[corev1.ResourcePods] = resource.MustParse("110")
	w.Nodes = append(w.Nodes, n)
	return n
}

func (w *world) node(name string) *affinity.Node {
	return w.Nodes[slices.IndexFunc(w.Nodes, func(n *affinity.Node) bool { return n.Name == name })]
}

func (w *world) taint(node, key string) {
	w.node(node).Taints = append(w.node(node).Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
}

func (w *world) cordon(node string) { w.taint(node, corev1.TaintNodeUnschedulable) }

func (w *world) addAssistant(name, node string, claims ...string) (*workload.Assistant, *workload.Pod) {
	a := &workload.Assistant{Namespace: Namespace, Name: name, Claims: claims, Requests: cpus("50m"), Revision: "0"}
	w.Assistants = append(w.Assistants, a)
	pod := w.addPodOf(a)
	pod.Node, pod.Started = node, node != ""
	return a, pod
}

func (w *world) addPodOf(a *workload.Assistant) *workload.Pod {
	pod := &workload.Pod{
		Namespace: Namespace, Name: a.Name + "-0", UID: types.UID(a.Name + a.Revision), Claims: a.Claims, Requests: a.Requests,
		Placement: a.Placement, Lasting: true,
		Labels: Pairs(tekton.LabelComponent+"="+tekton.ComponentAssistant, tekton.LabelInstance+"="+a.Name,
			appsv1.StatefulSetRevisionLabel+"="+a.Revision),
	}
	w.Pods = append(w.Pods, pod)
	return pod
}

// addTask adds a pod that the scheduler has refused. Each is younger than the last.
func (w *world) addTask(name, cpu string) *workload.Pod {
	pod := &workload.Pod{
		Namespace: Namespace, Name: name, UID: types.UID(name), Owner: TaskRun(name).AsOwner(), Created: At(float64(len(w.Pods))),
		Assistant: "own", Claims: []string{"data"}, Requests: cpus(cpu), Refusal: "no node",
	}
	w.Pods = append(w.Pods, pod)
	return pod
}

func start(pod *workload.Pod, node string) *workload.Pod {
	pod.Node, pod.Started, pod.Refusal = node, true, ""
	return pod
}

func (w *world) addOther(node, cpu string) *workload.Pod {
	name := "other-" + strconv.Itoa(len(w.others))
	pod := &workload.Pod{Namespace: Namespace, Name: name, UID: types.UID(name), Node: node, Started: true, Requests: cpus(cpu)}
	w.others = append(w.others, pod)
	return pod
}

func (w *world) remove(pod *workload.Pod) {
	w.Pods = slices.DeleteFunc(w.Pods, func(p *workload.Pod) bool { return p == pod })
}

func (w *world) limitVolume(label string) {
	key, value, _ := strings.Cut(label, "=")
	w.volume.Nodes = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
	}}}
}

func (w *world) GetVolume(context.Context, string) (*affinity.Volume, error) {
	w.reads = append(w.reads, "volume")
	return w.volume, nil
}

func (w *world) ListPodsOn(_ context.Context, node string) ([]*workload.Pod, error) {
	w.reads = append(w.reads, node)
	return w.podsOn(node), nil
}

func (w *world) GetMountFailure(context.Context, *workload.Pod) (string, error) {
	w.reads = append(w.reads, "events")
	return w.lastEvent, nil
}

func (w *world) podsOn(node string) []*workload.Pod {
	return slices.DeleteFunc(slices.Concat(w.Pods, w.others), func(pod *workload.Pod) bool { return pod.Node != node })
}

func (w *world) decide(pod *workload.Pod) affinity.Decision {
	decision, _ := affinity.Examine(context.Background(), w.Situation, pod, w) // These reads cannot fail.
	return decision
}

// pin stores a Pin, as the API server and the StatefulSet controller would.
func (w *world) pin(decision affinity.Decision) {
	w.own.Placement, w.own.Annotations = decision.Pinning.Placement, map[string]string{v1alpha1.AnnotationMoves: decision.Pinning.Record}
	w.own.Revision += "+"
}

func (w *world) stop(pod *workload.Pod, in time.Duration) { pod.GraceEnds = w.Now.Add(in) }
