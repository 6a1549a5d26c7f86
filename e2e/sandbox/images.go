package sandbox

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
)

// AddImage makes the pods of an image, such as usher:old, run another build than the checkout's.
func (s *Sandbox) AddImage(image, program string) {
	s.kubelet.mu.Lock()
	defer s.kubelet.mu.Unlock()
	s.kubelet.images[image] = program
}

func (k *kubelet) programOf(image string) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return cmp.Or(k.images[image], k.sandbox.Program("usher"))
}

// WithholdImage makes an image one that cannot be pulled, until push is called.
func (s *Sandbox) WithholdImage(image string) (push func()) {
	s.kubelet.mu.Lock()
	defer s.kubelet.mu.Unlock()
	pushed := make(chan struct{})
	s.kubelet.withheld[image] = pushed
	return func() { close(pushed) }
}

// awaitImage keeps the pod Pending while its image is withheld. It is false if the pod is deleted first.
func (w *worker) awaitImage(ctx context.Context) bool {
	w.mu.Lock()
	pushed := w.withheld[w.pod.Spec.Containers[0].Image]
	w.mu.Unlock()
	if pushed == nil {
		return true
	}
	w.report(ctx, corev1.PodPending, corev1.ContainerStatus{
		State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}},
	})
	select {
	case <-pushed:
		return true
	case <-w.deleted:
	case <-ctx.Done():
	}
	return false
}
