package sandbox

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
)

// The storage classes.
const (
	// MovableStorage has volumes that any node can mount. It is the default.
	MovableStorage = "standard"
	// LocalStorage has volumes that stay on the node of their first pod. On real nodes it is the default.
	LocalStorage = "local"
	// DiskStorage has volumes like a cloud's disks: each stays in the zone of its first node, if that has one, and is attached to one node at
	// a time. On real nodes it is a directory that all of them have, and nothing is attached.
	DiskStorage = "disk"
)

const provisioner = "sandbox.usher.tekton.dev"

// startProvisioner makes a volume for each claim, and deletes it afterwards. Kubernetes' own controllers bind and protect them.
func (s *Sandbox) startProvisioner(ctx context.Context, factory informers.SharedInformerFactory) error {
	if err := s.createStorageClasses(ctx); err != nil {
		return err
	}
	volumes := s.Kube.CoreV1().PersistentVolumes()
	return watch(factory.Core().V1().PersistentVolumeClaims().Informer(), func(claim *corev1.PersistentVolumeClaim) {
		if claim.Spec.VolumeName == "" && claim.Annotations["volume.kubernetes.io/storage-provisioner"] == provisioner {
			persist(ctx, func() error {
				volume, err := s.volumeFor(ctx, claim)
				if err == nil {
					_, err = volumes.Create(ctx, volume, metav1.CreateOptions{})
				}
				return err
			})
		}
	}, func(claim *corev1.PersistentVolumeClaim) {
		persist(ctx, func() error { return volumes.Delete(ctx, volumeName(claim), metav1.DeleteOptions{}) })
	})
}

func (s *Sandbox) createStorageClasses(ctx context.Context) error {
	const late = storagev1.VolumeBindingWaitForFirstConsumer
	classes, defaultClass := map[string]storagev1.VolumeBindingMode{LocalStorage: late, DiskStorage: late}, LocalStorage
	if s.options.RealNodes == nil {
		classes[MovableStorage], defaultClass = storagev1.VolumeBindingImmediate, MovableStorage
	}
	for name, binding := range classes {
		annotations := map[string]string{"storageclass.kubernetes.io/is-default-class": strconv.FormatBool(name == defaultClass)}
		class := &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations}, Provisioner: provisioner, VolumeBindingMode: &binding,
		}
		if _, err := s.Kube.StorageV1().StorageClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func volumeName(claim *corev1.PersistentVolumeClaim) string { return "pvc-" + string(claim.UID) }

func (s *Sandbox) volumeFor(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolume, error) {
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: volumeName(claim)},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:         claim.Spec.Resources.Requests,
			AccessModes:      claim.Spec.AccessModes,
			VolumeMode:       claim.Spec.VolumeMode,
			StorageClassName: *claim.Spec.StorageClassName,
			ClaimRef:         &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: provisioner, VolumeHandle: string(claim.UID)},
			},
		},
	}
	if volume.Spec.StorageClassName == MovableStorage {
		return volume, nil
	}
	node, err := s.Kube.CoreV1().Nodes().Get(ctx, claim.Annotations["volume.kubernetes.io/selected-node"], metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	reach, home := corev1.LabelHostname, node.Name
	if volume.Spec.StorageClassName == DiskStorage {
		reach, home = corev1.LabelOSStable, ""
		if node.Labels[corev1.LabelTopologyZone] != "" {
			reach = corev1.LabelTopologyZone
		}
	}
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: reach, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Labels[reach]}}},
	}}}}
	if s.options.RealNodes == nil {
		return volume, nil
	}
	path, err := s.options.RealNodes.MakeVolume(home, volume.Name)
	volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: path}}
	return volume, err
}
