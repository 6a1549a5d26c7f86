package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
)

// clockSkew is how far this machine's clock may be ahead before a live leader looks dead.
const clockSkew = 10 * time.Second

func (i *installation) pods(ctx context.Context) (string, []Finding, error) {
	var findings []Finding
	images := sets.New[string]()
	for _, part := range []string{webhookPart, controllerPart} {
		object, deployment := fmt.Sprintf("Deployment %s/%s-%s", i.home, config.Name, part), i.deployments[part]
		if deployment == nil {
			findings = append(findings, i.restorable(object, "it does not exist"))
			continue
		}
		images.Insert(deployment.Spec.Template.Spec.Containers[0].Image)
		pods, err := i.Client.Core.Pods(i.home).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(deployment.Spec.Selector)})
		if err != nil {
			return "", findings, err
		}
		if finding, found := i.rollout(part, deployment, pods.Items); found {
			finding.Object = object
			findings = append(findings, finding)
		}
	}
	if images.Len() > 1 {
		findings = append(findings,
			i.restorable("", "the webhook and the controller have different images: "+strings.Join(sets.List(images), " and ")))
	}
	return "all replicas of " + strings.Join(sets.List(images), "") + " are up to date and ready", findings, nil
}

// rollout goes by the updated replicas too, since the old ones stay ready while the new ones cannot start.
func (i *installation) rollout(part string, deployment *appsv1.Deployment, pods []corev1.Pod) (_ Finding, found bool) {
	wanted, status := ptr.Deref(deployment.Spec.Replicas, 1), deployment.Status
	if wanted == 0 {
		return Finding{
			Problem: "it is scaled to 0", Remedy: "scale it up",
			Command: fmt.Sprintf("kubectl -n %s scale deployment/%s --replicas=2", i.home, deployment.Name),
		}, true
	}
	isRolledOut := status.ObservedGeneration >= deployment.Generation && status.UpdatedReplicas >= wanted &&
		status.Replicas == status.UpdatedReplicas
	if isRolledOut && status.ReadyReplicas >= wanted {
		return Finding{}, false
	}
	finding := Finding{
		Problem: fmt.Sprintf("of %d replicas, %d are up to date and %d are ready", wanted, status.UpdatedReplicas, status.ReadyReplicas),
		Remedy:  "if it is not just rolling out, a pod that is not ready logs what it waits for", Command: i.logs(part),
	}
	for _, condition := range status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure {
			return Finding{
				Problem: finding.Problem + ": " + condition.Message, Remedy: "lift what refuses its pods, such as a quota or a policy",
			}, true
		}
	}
	for _, pod := range pods {
		if trouble, remedy := troubleOf(&pod, part); trouble != "" {
			finding = Finding{Problem: fmt.Sprintf("%s: pod %s %s", finding.Problem, pod.Name, trouble), Remedy: remedy}
			if !isRolledOut && status.ReadyReplicas > 0 {
				finding.Remedy += "; or go back to the release before"
				finding.Command = fmt.Sprintf("helm rollback %s -n %s --wait", i.release, i.home)
			}
			break
		}
	}
	return finding, true
}

func troubleOf(pod *corev1.Pod, part string) (trouble, remedy string) {
	for _, condition := range pod.Status.Conditions {
		if condition.Reason == corev1.PodReasonUnschedulable {
			return "fits on no node: " + condition.Message, fmt.Sprintf("correct %[1]s.nodeSelector, %[1]s.tolerations or %[1]s.resources", part)
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		waiting, ended := ptr.Deref(container.State.Waiting, corev1.ContainerStateWaiting{}), container.LastTerminationState.Terminated
		switch {
		case container.Ready:
		case strings.Contains(waiting.Reason, "Image"):
			return "is in " + waiting.Reason + " for " + container.Image,
				"push that image, or correct image.repository, image.tag or image.pullSecrets"
		case ended != nil && ended.Reason == "OOMKilled":
			return "runs out of memory", "raise " + part + ".resources.limits.memory"
		case container.RestartCount > 0:
			return "keeps exiting", fmt.Sprintf("correct what \"kubectl -n %s logs %s --previous\" ends with", pod.Namespace, pod.Name)
		}
	}
	return "", ""
}

func (i *installation) leader(ctx context.Context) (string, []Finding, error) {
	lease, err := kube.Optional(i.Client.Coordination.Leases(i.home).Get(ctx, config.Name+"-"+controllerPart, metav1.GetOptions{}))
	if err != nil {
		return "", nil, err
	}
	if lease != nil && ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil {
		valid := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second + clockSkew
		if pod, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_"); i.Now.Sub(lease.Spec.RenewTime.Time) < valid {
			return pod, nil, nil
		}
	}
	return "", []Finding{{
		Problem: "no controller holds the lease, so held runs do not start",
		Remedy:  i.logs(controllerPart) + "; in an emergency, usher release --all -A",
	}}, nil
}
