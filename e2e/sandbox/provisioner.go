package sandbox

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
)

const (
	storageClass = "standard"
	provisioner  = "sandbox.usher.tekton.dev"
)

// startProvisioner makes a volume for each claim, and deletes it afterwards. Kubernetes' own controllers bind and protect them.
func (s *Sandbox) startProvisioner(ctx context.Context, factory informers.SharedInformerFactory) error {
	if _, err := s.Kube.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: storageClass, Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner: provisioner,
	}, metav1.CreateOptions{}); err != nil {
		return err
	}
	volumes := s.Kube.CoreV1().PersistentVolumes()
	return watch(factory.Core().V1().PersistentVolumeClaims().Informer(), func(claim *corev1.PersistentVolumeClaim) {
		if claim.Spec.VolumeName == "" && claim.Annotations["volume.kubernetes.io/storage-provisioner"] == provisioner {
			persist(ctx, func() error {
				_, err := volumes.Create(ctx, volumeFor(claim), metav1.CreateOptions{})
				return err
			})
		}
	}, func(claim *corev1.PersistentVolumeClaim) {
		persist(ctx, func() error { return volumes.Delete(ctx, volumeFor(claim).Name, metav1.DeleteOptions{}) })
	})
}

func volumeFor(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(claim.UID)},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:               claim.Spec.Resources.Requests,
			AccessModes:            claim.Spec.AccessModes,
			VolumeMode:             claim.Spec.VolumeMode,
			StorageClassName:       storageClass,
			ClaimRef:               &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: provisioner, VolumeHandle: string(claim.UID)}},
		},
	}
}
