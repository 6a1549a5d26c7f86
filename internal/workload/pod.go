// Package workload has usher's views of what Tekton creates for a run: pods, and the StatefulSets of affinity assistants.
package workload

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Tekton starts the names of steps' containers and of workspaces' volumes with these.
const (
	stepPrefix      = "step-"
	workspacePrefix = "ws-"
)

// maxRefusal bounds what is kept of the scheduler's message.
const maxRefusal = 512

// Pod is usher's view of a pod.
type Pod struct {
	Namespace, Name string
	UID             types.UID
	ResourceVersion string
	Labels          map[string]string
	// Owner is the pod's TaskRun, if it has one.
	Owner  run.Owner
	Claims []string
	// HasWorkspace is true if the pod has a workspace that it could wait for, such as a Secret.
	HasWorkspace bool
	// Assistant is the affinity assistant that the pod must share a node with.
	Assistant string
	// Follower is the affinity assistant that usher has untied the pod from, and that is to follow it.
	Follower string
	Grace    time.Duration
	// GraceEnds is zero until the pod is deleted.
	GraceEnds time.Time
	Created   time.Time
	// StepStarted is when the last of the steps' containers that are still running started.
	StepStarted time.Time
	// Node is empty until the pod is scheduled.
	Node string
	// Pending is true while any container has yet to start, and Started once any has.
	Pending, Started bool
	Finished         bool

	Requests, Limits corev1.ResourceList
	Priority         int32
	// NeverPreempts is true of a pod for which the scheduler evicts none of a lower priority.
	NeverPreempts bool
	// Placement is kept only until the pod has started.
	Placement Placement
	// Refusal is the scheduler's message, if it has found no node for the pod.
	Refusal string
	// Gated is true while a scheduling gate holds the pod, and Preempting while other pods are evicted for it.
	Gated, Preempting bool
	// Lasting is true of a pod that never ends by itself, such as a Deployment's or a DaemonSet's.
	Lasting bool
}

// Scheduled reports whether the pod has a node.
func (p *Pod) Scheduled() bool { return p.Node != "" }

// Stopping reports whether the pod has been deleted.
func (p *Pod) Stopping() bool { return !p.GraceEnds.IsZero() }

// AnyAssistant is the assistant that a task's pod is tied to, or that follows it.
func (p *Pod) AnyAssistant() string { return cmp.Or(p.Assistant, p.Follower) }

// PodOfAssistant returns the name of the affinity assistant whose own pod this is, or "".
func (p *Pod) PodOfAssistant() string {
	name := p.Labels[tekton.LabelInstance]
	// A task's pod inherits whatever labels its run has.
	if p.Labels[tekton.LabelComponent] != tekton.ComponentAssistant || p.Name != tekton.AssistantPodName(name) {
		return ""
	}
	return name
}

// AbandonedBy reports whether the task has finished without the pod, which may still run a step.
// Tekton fails a task whose step names a missing Secret and leaves its pod, which starts once the Secret exists.
func (p *Pod) AbandonedBy(task *run.Run) bool {
	if task == nil || !task.Finished() || p.Finished || p.Stopping() {
		return false
	}
	return p.Pending || p.StepStarted.After(task.Completed)
}

// AwaitsAssistant reports whether the pod is tied to an assistant and has no node yet.
func (p *Pod) AwaitsAssistant() bool {
	return p.Assistant != "" && !p.Scheduled() && !p.Finished && !p.Stopping()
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
		Owner:           run.ControllerOf(pod),
		Claims:          claimsOf(&pod.Spec),
		HasWorkspace:    slices.ContainsFunc(pod.Spec.Volumes, isWorkspace),
		Assistant:       requiredAssistant(pod.Spec.Affinity),
		Grace:           time.Duration(graceSeconds) * time.Second,
		Created:         pod.CreationTimestamp.Time,
		Pending:         pod.Status.Phase == corev1.PodPending,
		Started:         hasStarted(&pod.Status),
		Node:            pod.Spec.NodeName,
		Follower:        pod.Annotations[v1alpha1.AnnotationFollowedBy],
		Requests:        requestsOf(&pod.Spec),
		Limits:          limitsOf(pod),
		Priority:        ptr.Deref(pod.Spec.Priority, 0),
		NeverPreempts:   ptr.Deref(pod.Spec.PreemptionPolicy, corev1.PreemptLowerPriority) == corev1.PreemptNever,
		Refusal:         refusalOf(&pod.Status),
		Gated:           len(pod.Spec.SchedulingGates) > 0,
		Preempting:      pod.Status.NominatedNodeName != "",
		Lasting:         pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && metav1.GetControllerOfNoCopy(pod) != nil,
		Finished:        pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed,
	}
	if !view.Started {
		view.Placement = placementOf(&pod.Spec)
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

// hasStarted is false for as long as the kubelet waits for the pod's volumes.
func hasStarted(status *corev1.PodStatus) bool {
	hasRun := func(c corev1.ContainerStatus) bool { return c.State.Running != nil || c.State.Terminated != nil }
	return status.Phase != corev1.PodPending || slices.ContainsFunc(status.InitContainerStatuses, hasRun)
}

func refusalOf(status *corev1.PodStatus) string {
	for _, c := range status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			// The rest says the same of every node once more.
			refusal, _, _ := strings.Cut(c.Message, " preemption: ")
			return display.Truncate(refusal, maxRefusal)
		}
	}
	return ""
}

func requiredAssistant(affinity *corev1.Affinity) string {
	if affinity == nil || affinity.PodAffinity == nil {
		return ""
	}
	name := ""
	// Tekton appends its term to the user's own.
	for _, term := range affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if selectsAssistants(term) {
			name = term.LabelSelector.MatchLabels[tekton.LabelInstance]
		}
	}
	return name
}

func isWorkspace(volume corev1.Volume) bool {
	return strings.HasPrefix(volume.Name, workspacePrefix) && volume.EmptyDir == nil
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
