package sandbox

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// attachments play Kubernetes' attach-detach controller for DiskStorage: a ReadWriteOnce volume is attached for every scheduled pod that
// lists it, mounted or not, until that pod has ended. A pod on a second node waits meanwhile, which Kubernetes calls a Multi-Attach error.
type attachments struct {
	mu sync.Mutex
	// users are the pods that have each claim's volume attached.
	users map[types.UID]map[*worker]bool
}

func (a *attachments) attach(claim types.UID, w *worker) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for user := range a.users[claim] {
		if user.pod.Spec.NodeName != w.pod.Spec.NodeName {
			return false
		}
	}
	if a.users[claim] == nil {
		a.users[claim] = map[*worker]bool{}
	}
	a.users[claim][w] = true
	return true
}

func (a *attachments) detach(w *worker) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for claim, users := range a.users {
		if delete(users, w); len(users) == 0 {
			delete(a.users, claim)
		}
	}
}

// awaitDisks keeps the pod Pending until its disks are attached to its node. It is false if the pod is deleted first.
func (w *worker) awaitDisks(ctx context.Context) bool {
	for _, volume := range w.pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		var disk *corev1.PersistentVolumeClaim
		persist(ctx, func() error {
			claim, err := w.sandbox.Kube.CoreV1().PersistentVolumeClaims(w.pod.Namespace).
				Get(ctx, volume.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
			if err == nil && ptr.Deref(claim.Spec.StorageClassName, "") == DiskStorage {
				disk = claim
			}
			return err
		})
		for disk != nil && !w.attachments.attach(disk.UID, w) {
			select {
			case <-ctx.Done():
				return false
			case <-w.deleted:
				return false
			case <-time.After(100 * time.Millisecond):
			}
		}
	}
	return true
}
