package cluster

import (
	"context"
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

// probeRun has only what a PipelineRun must have in every API version.
// Tekton's own structs write empty fields that the other version refuses.
type probeRun struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		PipelineRef struct {
			Name string `json:"name"`
		} `json:"pipelineRef"`
		Workspaces []probeWorkspace `json:"workspaces"`
	} `json:"spec"`
}

type probeWorkspace struct {
	Name  string                                   `json:"name"`
	Claim corev1.PersistentVolumeClaimVolumeSource `json:"persistentVolumeClaim"`
}

// Answer is what admission has done to a dry run.
type Answer struct {
	// Version is that of the webhook that answered.
	Version string
	// HoldsRuns and PlansAffinity say which of usher's fixes the run got.
	HoldsRuns, PlansAffinity bool
}

// ErrNotCalled means that the cluster has admitted a probe without usher.
var ErrNotCalled = errors.New("the API server did not call usher's webhook")

// Probe sends a dry-run PipelineRun through admission, with some more labels.
// The probe's rule fails closed, so an error names the real cause.
func Probe(ctx context.Context, c *kube.Client, namespace string, labels map[string]string) (Answer, error) {
	apiVersion, err := c.APIVersion(ctx, Tekton)
	if err != nil {
		return Answer{}, err
	}
	const name = "usher-probe"
	probe := &probeRun{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiVersion, Kind: string(run.PipelineRun)},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: name + "-", Labels: map[string]string{v1alpha1.LabelProbe: run.True}},
	}
	maps.Copy(probe.Labels, labels)
	probe.Spec.PipelineRef.Name = name
	probe.Spec.Workspaces = []probeWorkspace{{Name: name, Claim: corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}
	admitted, err := PipelineRuns.Create(ctx, c.DryRun(), probe)
	if err != nil {
		return Answer{}, err
	}
	stamps := admitted.Annotations
	if stamps[v1alpha1.LabelProbe] == "" {
		return Answer{}, ErrNotCalled
	}
	return Answer{
		Version:   stamps[v1alpha1.LabelProbe],
		HoldsRuns: stamps[v1alpha1.AnnotationArrived] != "", PlansAffinity: stamps[v1alpha1.AnnotationAffinityPlan] != "",
	}, nil
}
