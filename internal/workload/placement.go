package workload

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
)

// Placement is the part of a pod's spec that says which nodes it may run on.
type Placement struct {
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// NodeAffinity is the required one.
	NodeAffinity *corev1.NodeSelector `json:"nodeAffinity,omitempty"`
	Tolerations  []corev1.Toleration  `json:"tolerations,omitempty"`
}

func placementOf(spec *corev1.PodSpec) Placement {
	placement := Placement{NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		placement.NodeAffinity = spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return placement
}

// requestsOf counts as the scheduler does, with init containers, sidecars and overhead.
func requestsOf(spec *corev1.PodSpec) corev1.ResourceList {
	return resource.PodRequests(&corev1.Pod{Spec: *spec}, resource.PodResourcesOptions{})
}

// limitsOf is nil for most pods.
func limitsOf(pod *corev1.Pod) corev1.ResourceList {
	if limits := resource.PodLimits(pod, resource.PodResourcesOptions{}); len(limits) > 0 {
		return limits
	}
	return nil
}
