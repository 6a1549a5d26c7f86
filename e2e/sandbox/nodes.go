package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Node describes a stand-in node. Unless told otherwise it has 4 CPUs and 16Gi, and like any kubelet room for 110 pods.
type Node struct {
	Name        string
	CPU, Memory string
	Labels      map[string]string
	Taints      []corev1.Taint
}

// AddNode adds a ready node. It may be called again after an error.
func (s *Sandbox) AddNode(ctx context.Context, node Node) error {
	room := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse(cmp.Or(node.CPU, "4")),
		corev1.ResourceMemory:           resource.MustParse(cmp.Or(node.Memory, "16Gi")),
		corev1.ResourceEphemeralStorage: resource.MustParse("100Gi"),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
	own := labels.Set{corev1.LabelHostname: node.Name, corev1.LabelOSStable: "linux"}
	_, err := s.Kube.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: labels.Merge(own, node.Labels)},
		Spec:       corev1.NodeSpec{Taints: node.Taints},
		Status: corev1.NodeStatus{
			Capacity: room, Allocatable: room,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
			//nolint:gosec // A port.
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(s.kubelet.port)}},
		},
	}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	// Admission taints a new node, and the controller that would undo that is not running.
	taints, err := json.Marshal(node.Taints)
	if err != nil {
		return err
	}
	body := fmt.Appendf(nil, `{"spec":{"taints":%s}}`, taints)
	_, err = s.Kube.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, body, metav1.PatchOptions{})
	return err
}

// Pool is the key of a label and a taint, with which a scenario keeps some nodes to itself.
const Pool = "sandbox.usher.tekton.dev/pool"

// InPool returns the node with a pool's label and taint. Its name gets the pool's as a prefix.
func (n Node) InPool(pool string) Node {
	n.Name, n.Labels = pool+"-"+n.Name, labels.Merge(n.Labels, labels.Set{Pool: pool})
	n.Taints = append(n.Taints, corev1.Taint{Key: Pool, Value: pool, Effect: corev1.TaintEffectNoSchedule})
	return n
}

// AddNodes adds nodes of the usual size, named node-1 and up, until there are n of those.
func (s *Sandbox) AddNodes(ctx context.Context, n int) error {
	for k := s.kubelet; k.nodes < n; k.nodes++ {
		if err := s.AddNode(ctx, Node{Name: fmt.Sprint("node-", k.nodes+1)}); err != nil {
			return err
		}
	}
	return nil
}
