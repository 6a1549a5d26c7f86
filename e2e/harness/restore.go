package harness

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tekton-usher/usher/internal/patch"
)

// Restore makes Velero's writes: it creates the claim with no owners, and then patches the saved managedFields back.
func (s *Space) Restore(ctx context.Context, saved *corev1.PersistentVolumeClaim) error {
	const manager = "velero-server"
	claims := s.Kube.CoreV1().PersistentVolumeClaims(s.Name)
	copied := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: saved.Name, Labels: saved.Labels}, Spec: ClaimSpec()}
	if _, err := claims.Create(ctx, copied, metav1.CreateOptions{FieldManager: manager}); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	fields, err := json.Marshal(saved.ManagedFields)
	if err != nil {
		return err
	}
	ops := patch.Encode([]patch.Op{patch.AddJSON("/metadata/managedFields", fields)})
	_, err = claims.Patch(ctx, saved.Name, types.JSONPatchType, ops, metav1.PatchOptions{FieldManager: manager})
	return err
}
