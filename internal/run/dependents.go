package run

import (
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/tekton-usher/usher/internal/tekton"
)

// stepPrefix starts the name of each step's container.
const stepPrefix = "step-"

// Pod is usher's view of a pod.
type Pod struct {
	Namespace, Name string
	UID             types.UID
	ResourceVersion string
	Labels          map[string]string
	// Owner is the pod's TaskRun, if it has one.
	Owner  Owner
	Claims []string
	// Assistant is the affinity assistant that the pod must share a node with.
	Assistant string
	Grace     time.Duration
	// GraceEnds is zero until the pod is deleted.
	GraceEnds time.Time
	Created   time.Time
	// StepStarted is when the last of the steps' containers that are still running started.
	StepStarted time.Time
	Scheduled   bool
	// Pending is true while any container has yet to start.
	Pending  bool
	Finished bool
}

// AbandonedBy reports whether the task has finished without the pod, which may still run a step.
// Tekton fails a task whose step names a missing Secret and leaves its pod, which starts once the Secret exists.
func (p *Pod) AbandonedBy(task *Run) bool {
	if task == nil || !task.Finished() || p.Finished || !p.GraceEnds.IsZero() {
		return false
	}
	return p.Pending || p.StepStarted.After(task.Completed)
}

// AwaitsAssistant reports whether the pod is tied to an assistant and has no node yet.
func (p *Pod) AwaitsAssistant() bool {
	return p.Assistant != "" && !p.Scheduled && !p.Finished && p.GraceEnds.IsZero()
}

// PodOf returns the view of a pod.
func PodOf(pod *corev1.Pod) *Pod {
	graceSeconds := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	view := &Pod{
		Namespace:       pod.Namespace,
		Name:            pod.Name,
		UID:             pod.UID,
		ResourceVersion: pod.ResourceVersion,
		Labels:          pod.Labels,
		Owner:           ControllerOf(pod),
		Claims:          claimsOf(&pod.Spec),
		Assistant:       requiredAssistant(pod.Spec.Affinity),
		Grace:           time.Duration(graceSeconds) * time.Second,
		Created:         pod.CreationTimestamp.Time,
		Pending:         pod.Status.Phase == corev1.PodPending,
		Scheduled:       pod.Spec.NodeName != "",
		Finished:        pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed,
	}
	if pod.DeletionTimestamp != nil {
		view.GraceEnds = pod.DeletionTimestamp.Time
	}
	for _, container := range pod.Status.ContainerStatuses {
		running := container.State.Running
		if running != nil && strings.HasPrefix(container.Name, stepPrefix) && running.StartedAt.After(view.StepStarted) {
			view.StepStarted = running.StartedAt.Time
		}
	}
	return view
}

func requiredAssistant(affinity *corev1.Affinity) string {
	if affinity == nil || affinity.PodAffinity == nil {
		return ""
	}
	name := ""
	// Tekton appends its term to the user's own.
	for _, term := range affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if s := term.LabelSelector; s != nil && s.MatchLabels[tekton.LabelComponent] == tekton.ComponentAssistant {
			name = s.MatchLabels[tekton.LabelInstance]
		}
	}
	return name
}

func claimsOf(spec *corev1.PodSpec) []string {
	var claims []string
	for _, volume := range spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return claims
}

// Assistant is usher's view of an affinity assistant's StatefulSet.
type Assistant struct {
	Namespace, Name string
	UID             types.UID
	// Owner is the PipelineRun that the assistant serves.
	Owner Owner
	// Claims are those that its pod mounts, with the ones that it creates.
	Claims   []string
	Deleting bool
}

// AssistantOf returns the view of an assistant's StatefulSet.
func AssistantOf(set *appsv1.StatefulSet) *Assistant {
	view := &Assistant{
		Namespace: set.Namespace,
		Name:      set.Name,
		UID:       set.UID,
		Owner:     ControllerOf(set),
		Claims:    claimsOf(&set.Spec.Template.Spec),
		Deleting:  set.DeletionTimestamp != nil,
	}
	for _, template := range set.Spec.VolumeClaimTemplates {
		view.Claims = append(view.Claims, template.Name+"-"+set.Name+"-0")
	}
	return view
}
