package sandbox

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Annotations that script a task's pod. Runs pass theirs down to their pods.
const (
	// Seconds is how long the pod runs. The default is 1.
	Seconds = "sandbox.usher.tekton.dev/seconds"
	// TaskSeconds, on one task of a pipeline, takes the place of the Seconds that it inherits.
	TaskSeconds = "sandbox.usher.tekton.dev/task-seconds"
	// StopSeconds is how long the pod takes to go once it is deleted. The default is 0.
	StopSeconds = "sandbox.usher.tekton.dev/stop-seconds"
	// Fail, if "true", makes the pod fail. If "once", it spares the pods of a task's retries.
	Fail = "sandbox.usher.tekton.dev/fail"
)

const exitTerminated = 143

// pretend plays a pod without running anything. One that would be restarted, such as an assistant, runs until it is deleted.
func (w *worker) pretend(ctx context.Context) {
	defer w.attachments.detach(w)
	if !w.awaitDisks(ctx) || !w.awaitSecrets(ctx) {
		return
	}
	since := metav1.Now()
	w.report(ctx, corev1.PodRunning, running(since, true, 0))
	var done <-chan time.Time
	if w.pod.Spec.RestartPolicy != corev1.RestartPolicyAlways {
		done = time.After(w.duration(TaskSeconds, w.duration(Seconds, time.Second)))
	}
	select {
	case <-ctx.Done():
	case <-done:
		var code int32
		if fail := w.pod.Annotations[Fail]; fail == "true" || fail == "once" && !strings.Contains(w.pod.Name, "-retry") {
			code = 1
		}
		w.reportEnd(ctx, since, code, 0)
	case <-w.deleted:
		select {
		case <-ctx.Done():
		case <-w.gone:
		case <-time.After(w.duration(StopSeconds, 0)):
			w.reportEnd(ctx, since, exitTerminated, 0)
		}
	}
}

// awaitSecrets keeps the pod Pending, as a kubelet does, while a variable's Secret is missing. It is false if the pod is deleted first.
func (w *worker) awaitSecrets(ctx context.Context) bool {
	missing := w.missingSecret(ctx)
	if missing == "" {
		return true
	}
	waiting := &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: fmt.Sprintf("secret %q not found", missing)}
	w.report(ctx, corev1.PodPending, corev1.ContainerStatus{State: corev1.ContainerState{Waiting: waiting}})
	for w.missingSecret(ctx) != "" {
		select {
		case <-ctx.Done():
			return false
		case <-w.deleted:
			return false
		case <-time.After(time.Second):
		}
	}
	return true
}

func (w *worker) missingSecret(ctx context.Context) string {
	for _, container := range w.pod.Spec.Containers {
		for _, variable := range container.Env {
			if variable.ValueFrom == nil || variable.ValueFrom.SecretKeyRef == nil {
				continue
			}
			name := variable.ValueFrom.SecretKeyRef.Name
			if _, err := w.sandbox.Kube.CoreV1().Secrets(w.pod.Namespace).Get(ctx, name, metav1.GetOptions{}); err != nil {
				return name
			}
		}
	}
	return ""
}

func (w *worker) duration(annotation string, fallback time.Duration) time.Duration {
	seconds, err := strconv.ParseFloat(w.pod.Annotations[annotation], 64)
	if err != nil {
		return fallback
	}
	return time.Duration(seconds * float64(time.Second))
}
