package sandbox

import (
	"context"
	"strconv"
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
	// Fail, if "true", makes the pod fail.
	Fail = "sandbox.usher.tekton.dev/fail"
)

const exitTerminated = 143

// pretend plays a pod without running anything. One that would be restarted, such as an assistant, runs until it is deleted.
func (w *worker) pretend(ctx context.Context) {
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
		if w.pod.Annotations[Fail] == "true" {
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

func (w *worker) duration(annotation string, fallback time.Duration) time.Duration {
	seconds, err := strconv.ParseFloat(w.pod.Annotations[annotation], 64)
	if err != nil {
		return fallback
	}
	return time.Duration(seconds * float64(time.Second))
}
