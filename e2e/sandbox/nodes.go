package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Node describes a stand-in node. Unless told otherwise it has 4 CPUs and 16Gi, and like any kubelet room for 110 pods.
type Node struct {
	Name        string
	CPU, Memory string
	Labels      map[string]string
}

// AddNode adds a ready node.
func (s *Sandbox) AddNode(ctx context.Context, node Node) error {
	room := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse(cmp.Or(node.CPU, "4")),
		corev1.ResourceMemory:           resource.MustParse(cmp.Or(node.Memory, "16Gi")),
		corev1.ResourceEphemeralStorage: resource.MustParse("100Gi"),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
	labels := map[string]string{corev1.LabelHostname: node.Name, corev1.LabelOSStable: "linux"}
	maps.Copy(labels, node.Labels)
	_, err := s.Kube.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: labels},
		Status: corev1.NodeStatus{
			Capacity: room, Allocatable: room,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
			//nolint:gosec // A port.
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(s.kubelet.port)}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	// Admission taints a new node, and the controller that would undo that is not running.
	_, err = s.Kube.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, []byte(`{"spec":{"taints":null}}`), metav1.PatchOptions{})
	return err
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
