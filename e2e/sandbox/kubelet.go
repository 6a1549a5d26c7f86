package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
)

// kubelet stands in for the kubelets of all nodes.
type kubelet struct {
	sandbox *Sandbox
	// apiServer is where usher's pods connect to.
	apiServer   string
	port        int
	attachments attachments

	mu        sync.Mutex
	workers   map[types.UID]*worker
	processes map[types.NamespacedName]*Process
	// images holds the programs of those that AddImage has named.
	images    map[string]string
	withheld  map[string]chan struct{}
	oomKills  []string
	nodes     int
	addresses int
}

// worker sees one pod through its life.
type worker struct {
	*kubelet

	pod *corev1.Pod
	// deleted is closed when the pod gets a deletion timestamp, and gone when its object disappears.
	deleted, gone chan struct{}
	onDelete      sync.Once
	grace         int64
}

func (k *kubelet) start(ctx context.Context, factory informers.SharedInformerFactory) (err error) {
	k.workers, k.processes, k.images = map[types.UID]*worker{}, map[types.NamespacedName]*Process{}, map[string]string{}
	k.withheld, k.attachments.users = map[string]chan struct{}{}, map[types.UID]map[*worker]bool{}
	logs := http.NewServeMux()
	logs.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		if p := k.sandbox.PodProcess(r.PathValue("namespace"), r.PathValue("pod")); p != nil {
			http.ServeFile(w, r, p.Log)
		}
	})
	if k.port, err = k.sandbox.serveTLS(ctx, logs); err != nil {
		return err
	}
	return watch(factory.Core().V1().Pods().Informer(), func(pod *corev1.Pod) { k.observe(ctx, pod) }, k.forget)
}

// PodProcess returns the process of a pod of usher's image, or nil.
func (s *Sandbox) PodProcess(namespace, name string) *Process {
	s.kubelet.mu.Lock()
	defer s.kubelet.mu.Unlock()
	return s.kubelet.processes[types.NamespacedName{Namespace: namespace, Name: name}]
}

func (k *kubelet) observe(ctx context.Context, pod *corev1.Pod) {
	if pod.Spec.NodeName == "" || ctx.Err() != nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	w := k.workers[pod.UID]
	if w == nil {
		w = &worker{kubelet: k, pod: pod.DeepCopy(), deleted: make(chan struct{}), gone: make(chan struct{})}
		k.workers[pod.UID] = w
		k.addresses++
		w.pod.Status.PodIP = fmt.Sprintf("%s.%d.%d", k.sandbox.network, 1+k.addresses/250%250, 1+k.addresses%250)
		k.sandbox.standIns.Go(func() { w.run(ctx) })
	}
	if pod.Status.Phase == corev1.PodSucceeded {
		k.attachments.detach(w) // A scenario may end a pod itself.
	}
	if pod.DeletionGracePeriodSeconds != nil {
		w.markDeleted(*pod.DeletionGracePeriodSeconds)
	}
}

func (k *kubelet) forget(pod *corev1.Pod) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if w := k.workers[pod.UID]; w != nil {
		w.markDeleted(0)
		close(w.gone)
		delete(k.workers, pod.UID)
	}
}

func (w *worker) markDeleted(grace int64) {
	w.onDelete.Do(func() {
		w.grace = grace
		close(w.deleted)
	})
}

func (w *worker) run(ctx context.Context) {
	if image := path.Base(w.pod.Spec.Containers[0].Image); strings.HasPrefix(image, "usher:") || strings.HasPrefix(image, "usher@") {
		w.runProcess(ctx)
	} else {
		w.pretend(ctx)
	}
	select {
	case <-ctx.Done():
	case <-w.deleted:
		options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(w.pod.UID))}
		persist(ctx, func() error { return w.sandbox.Kube.CoreV1().Pods(w.pod.Namespace).Delete(ctx, w.pod.Name, options) })
	}
}

// report writes the pod's status, with every container in the given state.
func (w *worker) report(ctx context.Context, phase corev1.PodPhase, container corev1.ContainerStatus) {
	now, ready := metav1.Now(), corev1.ConditionFalse
	if container.Ready {
		ready = corev1.ConditionTrue
	}
	status := corev1.PodStatus{Phase: phase, PodIP: w.pod.Status.PodIP, HostIP: "127.0.0.1", Conditions: []corev1.PodCondition{
		{Type: corev1.PodReady, Status: ready, LastTransitionTime: now},
		{Type: corev1.ContainersReady, Status: ready, LastTransitionTime: now},
	}}
	for _, c := range w.pod.Spec.Containers {
		container.Name, container.Image = c.Name, c.Image
		status.ContainerStatuses = append(status.ContainerStatuses, container)
	}
	persist(ctx, func() error {
		encoded, err := json.Marshal(status)
		if err != nil {
			return err
		}
		body := fmt.Sprintf(`{"metadata":{"uid":%q},"status":%s}`, w.pod.UID, encoded)
		_, err = w.sandbox.Kube.CoreV1().Pods(w.pod.Namespace).
			Patch(ctx, w.pod.Name, types.StrategicMergePatchType, []byte(body), metav1.PatchOptions{}, "status")
		return err
	})
}

func running(since metav1.Time, ready bool, restarts int32) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Ready: ready, RestartCount: restarts, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: since}},
	}
}

func (w *worker) reportEnd(ctx context.Context, since metav1.Time, code, restarts int32) {
	phase, reason := corev1.PodSucceeded, "Completed"
	if code != 0 {
		phase, reason = corev1.PodFailed, "Error"
	}
	ended := &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, StartedAt: since, FinishedAt: metav1.Now()}
	w.report(ctx, phase, corev1.ContainerStatus{RestartCount: restarts, State: corev1.ContainerState{Terminated: ended}})
}
