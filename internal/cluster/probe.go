package cluster

import (
	"context"
	"errors"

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
	} `json:"spec"`
}

// Probe sends a dry-run PipelineRun through admission, and returns the version
// of the webhook that answered. The probe's rule fails closed, so an error names the real cause.
func Probe(ctx context.Context, c *kube.Client, namespace string) (string, error) {
	apiVersion, err := c.APIVersion(ctx, Tekton)
	if err != nil {
		return "", err
	}
	probe := &probeRun{
		TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: string(run.PipelineRun)},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, GenerateName: "usher-probe-", Labels: map[string]string{v1alpha1.LabelProbe: run.True},
		},
	}
	probe.Spec.PipelineRef.Name = "usher-probe"
	admitted, err := PipelineRuns.Create(ctx, c.DryRun(), probe)
	if err != nil {
		return "", err
	}
	if answer := admitted.Annotations[v1alpha1.LabelProbe]; answer != "" {
		return answer, nil
	}
	return "", errors.New("the API server did not call usher's webhook")
}
