package concurrencyapi

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
)

// The resources that queue.waitForQuota depends on.
var (
	Quotas = kube.Resource[quota.Quota]{
		API: kube.API{Path: cluster.CorePath, Plural: "resourcequotas"}, Read: kube.Viewed[corev1.ResourceQuota](quota.Of),
	}

	StorageClasses = kube.Resource[StorageClass]{
		API: kube.API{Path: "/apis/storage.k8s.io/v1", Plural: "storageclasses"}, Read: kube.Viewed(storageClassOf),
	}
)

// StorageClass is usher's view of one.
type StorageClass struct {
	Name      string
	Created   time.Time
	IsDefault bool
}

func storageClassOf(class *metav1.PartialObjectMetadata) *StorageClass {
	isDefault := class.Annotations["storageclass.kubernetes.io/is-default-class"] == run.True ||
		class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == run.True
	return &StorageClass{Name: class.Name, Created: class.CreationTimestamp.Time, IsDefault: isDefault}
}

// DefaultClass chooses as the API server does: the newest of the default classes, and then the first by name. It changes the slice.
func DefaultClass(classes []*StorageClass) string {
	classes = slices.DeleteFunc(classes, func(class *StorageClass) bool { return !class.IsDefault })
	if len(classes) == 0 {
		return ""
	}
	return slices.MinFunc(classes, func(a, b *StorageClass) int {
		return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.Name, b.Name))
	}).Name
}
