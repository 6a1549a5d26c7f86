package workload

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Assistant is usher's view of an affinity assistant's StatefulSet.
type Assistant struct {
	Namespace, Name string
	UID             types.UID
	ResourceVersion string
	Annotations     map[string]string
	// Owner is the PipelineRun that the assistant serves.
	Owner run.Owner
	// Claims are those that its pod mounts, with the ones that it creates.
	Claims   []string
	Deleting bool

	// Requests and Placement are those of its pod template.
	Requests  corev1.ResourceList
	Placement Placement
	// Revision labels the pods of the current template. It is empty until Kubernetes has seen that template.
	Revision string
	// Isolates is true if it shares no node with another assistant of its namespace, as in isolate-pipelinerun.
	Isolates bool
}

// AssistantOf returns the view of an assistant's StatefulSet.
func AssistantOf(set *appsv1.StatefulSet) *Assistant {
	spec := &set.Spec.Template.Spec
	view := &Assistant{
		Namespace:       set.Namespace,
		Name:            set.Name,
		UID:             set.UID,
		ResourceVersion: set.ResourceVersion,
		Annotations:     set.Annotations,
		Owner:           run.ControllerOf(set),
		Claims:          claimsOf(spec),
		Deleting:        set.DeletionTimestamp != nil,
		Requests:        requestsOf(spec),
		Placement:       placementOf(spec),
	}
	for _, template := range set.Spec.VolumeClaimTemplates {
		view.Claims = append(view.Claims, template.Name+"-"+tekton.AssistantPodName(set.Name))
	}
	if set.Status.ObservedGeneration == set.Generation {
		view.Revision = set.Status.UpdateRevision
	}
	if spec.Affinity != nil && spec.Affinity.PodAntiAffinity != nil {
		view.Isolates = slices.ContainsFunc(spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, selectsAssistants)
	}
	return view
}

// IsCurrent reports whether the assistant's pod was made from its present template.
func (a *Assistant) IsCurrent(pod *Pod) bool {
	return pod.Labels[appsv1.StatefulSetRevisionLabel] == a.Revision
}

func selectsAssistants(term corev1.PodAffinityTerm) bool {
	return term.LabelSelector != nil && term.LabelSelector.MatchLabels[tekton.LabelComponent] == tekton.ComponentAssistant
}
