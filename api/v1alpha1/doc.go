// Package v1alpha1 holds usher's custom resources and every label and
// annotation key that usher reads or writes. It is the only package that usher
// offers to other Go programs.
//
// +kubebuilder:object:generate=true
// +groupName=tekton.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is shared with Tekton, so that manifests written for the
// tektoncd/experimental project apply unchanged.
var GroupVersion = schema.GroupVersion{Group: "tekton.dev", Version: "v1alpha1"}

// The kinds in this package.
const (
	KindConcurrencyControl        = "ConcurrencyControl"
	KindClusterConcurrencyControl = "ClusterConcurrencyControl"
)

// AddToScheme registers the kinds in this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&ConcurrencyControl{}, &ConcurrencyControlList{},
		&ClusterConcurrencyControl{}, &ClusterConcurrencyControlList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
