package volumes

import (
	"bytes"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Protection is the only finalizer that usher ever removes.
const Protection = "kubernetes.io/pvc-protection"

// Claim is usher's view of a PersistentVolumeClaim.
type Claim struct {
	Namespace, Name string
	UID             types.UID
	ResourceVersion string
	// Deleted is zero until someone deletes the claim.
	Created, Deleted time.Time
	Owners           []types.UID
	Finalizers       []string
	// Source names the claim or snapshot that this one was cloned or restored from.
	Source string
	Bytes  int64
	Bound  bool
	// Volume is the PersistentVolume that the claim is bound to.
	Volume      string
	AccessModes []corev1.PersistentVolumeAccessMode
	// Labels are copied from the run, and prove nothing.
	Labels map[string]string

	// The rest is what managedFields say. Any client can write those, so alone they prove nothing.

	// Creator is the field manager of the claim's spec, and ByController is true when that is Kubernetes' controller manager.
	Creator      string
	ByController bool
	// Untouched is true while no other manager has written to the claim.
	Untouched bool
}

// ClaimOf returns the view of a claim.
func ClaimOf(pvc *corev1.PersistentVolumeClaim) *Claim {
	c := &Claim{
		Namespace:       pvc.Namespace,
		Name:            pvc.Name,
		UID:             pvc.UID,
		ResourceVersion: pvc.ResourceVersion,
		Created:         pvc.CreationTimestamp.Time,
		Finalizers:      pvc.Finalizers,
		Bytes:           max(pvc.Status.Capacity.Storage().Value(), pvc.Spec.Resources.Requests.Storage().Value()),
		Bound:           pvc.Status.Phase == corev1.ClaimBound,
		Volume:          pvc.Spec.VolumeName,
		AccessModes:     pvc.Spec.AccessModes,
		Labels:          pvc.Labels,
		Creator:         writerOf(pvc.ManagedFields, "", "accessModes"),
		Untouched:       len(pvc.ManagedFields) == 1,
	}
	// Any other distribution's name is known once the claim is bound, since the same program writes its status.
	wroteStatus := c.Creator != "" && c.Creator == writerOf(pvc.ManagedFields, "status", "phase")
	c.ByController = wroteStatus || slices.Contains(controllerManagers, c.Creator)
	if pvc.DeletionTimestamp != nil {
		c.Deleted = pvc.DeletionTimestamp.Time
	}
	for _, owner := range pvc.OwnerReferences {
		c.Owners = append(c.Owners, owner.UID)
	}
	if source := pvc.Spec.DataSourceRef; source != nil {
		c.Source = source.Name
	} else if source := pvc.Spec.DataSource; source != nil {
		c.Source = source.Name
	}
	return c
}

// controllerManagers are the field managers of Kubernetes' own controllers: upstream, in k3s and in MicroK8s.
var controllerManagers = []string{"kube-controller-manager", "k3s", "kubelite"}

func writerOf(entries []metav1.ManagedFieldsEntry, subresource, field string) string {
	for _, entry := range entries {
		if entry.Subresource == subresource && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`)) {
			return entry.Manager
		}
	}
	return ""
}

// Terminating reports whether the claim has been deleted and is waiting on finalizers.
func (c *Claim) Terminating() bool { return !c.Deleted.IsZero() }

var templateClaim = regexp.MustCompile(`-[0-9a-f]{10}(-0)?$`)

// MayBeFromTemplate is a cheap test that every template claim's name passes.
func MayBeFromTemplate(name string) bool { return templateClaim.MatchString(name) }
