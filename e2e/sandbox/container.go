package sandbox

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"regexp"
	"strconv"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const exitCannotRun = 128

// runProcess runs a pod of usher's image as a local process, with the pod's arguments, environment and service account.
func (w *worker) runProcess(ctx context.Context) {
	if !w.awaitImage(ctx) {
		return
	}
	process, err := w.process(ctx)
	for restarts := int32(0); ; restarts++ {
		since := metav1.Now()
		if err == nil {
			err = process.Start()
		}
		if err != nil {
			log.Printf("sandbox: pod %s cannot run: %v", w.pod.Name, err)
			w.reportEnd(ctx, since, exitCannotRun, restarts)
			return
		}
		w.mu.Lock()
		w.processes[types.NamespacedName{Namespace: w.pod.Namespace, Name: w.pod.Name}] = process
		w.mu.Unlock()
		w.supervise(ctx, process, since, restarts)

		if w.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && !w.isDeleted() {
			w.report(ctx, corev1.PodRunning, corev1.ContainerStatus{
				RestartCount: restarts, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
			})
			select {
			case <-time.After(time.Second):
				continue
			case <-ctx.Done():
			case <-w.deleted:
			}
		}
		w.reportEnd(ctx, since, process.exitCode(), restarts)
		return
	}
}

func (w *worker) isDeleted() bool {
	select {
	case <-w.deleted:
		return true
	default:
		return false
	}
}

// supervise probes the process until it has exited, and stops it when the pod is deleted.
func (w *worker) supervise(ctx context.Context, process *Process, since metav1.Time, restarts int32) {
	defer process.Kill()
	container := &w.pod.Spec.Containers[0]
	readiness, liveness := prober{probe: container.ReadinessProbe}, prober{probe: container.LivenessProbe, passing: true}
	ready := container.ReadinessProbe == nil
	w.report(ctx, corev1.PodRunning, running(since, ready, restarts))
	for tick := time.Tick(200 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-process.Exited():
			return
		case <-w.deleted:
			w.passedMemoryLimit(process)
			w.terminate(ctx, process)
			return
		case <-tick:
		}
		if process.frozen.Load() {
			continue
		}
		if w.passedMemoryLimit(process) || !liveness.check(ctx, w.pod) {
			return
		}
		if now := readiness.check(ctx, w.pod); now != ready {
			ready = now
			w.report(ctx, corev1.PodRunning, running(since, ready, restarts))
		}
	}
}

func (w *worker) terminate(ctx context.Context, process *Process) {
	process.Signal(syscall.SIGTERM)
	select {
	case <-ctx.Done():
	case <-process.Exited():
	case <-w.gone:
	case <-time.After(time.Duration(w.grace) * time.Second):
	}
}

type prober struct {
	probe    *corev1.Probe
	passing  bool
	failures int32
	due      time.Time
}

// check probes when that is due. A pod that is not ready is probed at every call, to keep tests quick.
func (p *prober) check(ctx context.Context, pod *corev1.Pod) bool {
	if p.probe == nil || p.passing && time.Now().Before(p.due) {
		return true
	}
	p.due = time.Now().Add(time.Duration(p.probe.PeriodSeconds) * time.Second)
	ctx, cancel := context.WithTimeout(ctx, time.Duration(p.probe.TimeoutSeconds)*time.Second)
	defer cancel()
	if p.failures++; answers(ctx, "http://"+addressOf(pod, p.probe.HTTPGet.Port)+p.probe.HTTPGet.Path) {
		p.passing, p.failures = true, 0
	}
	p.passing = p.passing && p.failures < p.probe.FailureThreshold
	return p.passing
}

func answers(ctx context.Context, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

var reference = regexp.MustCompile(`\$\$|\$\(\w+\)`)

func (w *worker) process(ctx context.Context) (*Process, error) {
	container := &w.pod.Spec.Containers[0]
	var (
		kubeconfig string
		err        error
	)
	persist(ctx, func() error {
		kubeconfig, err = w.sandbox.kubeconfigFor(ctx, w.apiServer, w.pod.Namespace, w.pod.Spec.ServiceAccountName)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, volume := range w.pod.Spec.Volumes {
		if volume.Projected == nil {
			return nil, fmt.Errorf("the sandbox cannot mount volume %s", volume.Name)
		}
	}
	env, values := []string{"KUBECONFIG=" + kubeconfig}, map[string]string{"$$": "$"}
	for _, variable := range container.Env {
		value, err := w.valueOf(variable)
		if err != nil {
			return nil, err
		}
		env, values["$("+variable.Name+")"] = append(env, variable.Name+"="+value), value
	}
	args := make([]string, len(container.Args))
	for i, arg := range container.Args {
		args[i] = reference.ReplaceAllStringFunc(arg, func(match string) string {
			if value, ok := values[match]; ok {
				return value
			}
			return match
		})
	}
	return w.sandbox.newProcess(fmt.Sprintf("%s-%.8s", w.pod.Name, w.pod.UID), w.programOf(container.Image), env, args...), nil
}

func (w *worker) valueOf(variable corev1.EnvVar) (string, error) {
	switch from := variable.ValueFrom; {
	case from == nil:
		return variable.Value, nil
	case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.name":
		return w.pod.Name, nil
	case from.FieldRef != nil && from.FieldRef.FieldPath == "status.podIP":
		return w.pod.Status.PodIP, nil
	case from.ResourceFieldRef != nil && from.ResourceFieldRef.Resource == "limits.memory": // As the first release's chart has it.
		return strconv.FormatInt(w.pod.Spec.Containers[0].Resources.Limits.Memory().Value(), 10), nil
	default:
		return "", fmt.Errorf("the sandbox cannot fill variable %s", variable.Name)
	}
}
