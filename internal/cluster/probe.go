package cluster

import (
	"context"
	"errors"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

// Probe sends a dry-run PipelineRun through admission, and returns the version
// of the webhook that answered. The probe's rule fails closed, so an error names the real cause.
func Probe(ctx context.Context, c *Client, namespace string) (string, error) {
	admitted, err := PipelineRuns.Create(ctx, c.DryRun(), &pipelinev1.PipelineRun{
		TypeMeta:   metav1.TypeMeta{APIVersion: pipelinev1.SchemeGroupVersion.String(), Kind: string(run.PipelineRun)},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "usher-probe-", Labels: map[string]string{v1alpha1.LabelProbe: run.True}},
		Spec:       pipelinev1.PipelineRunSpec{PipelineRef: &pipelinev1.PipelineRef{Name: "usher-probe"}},
	})
	if err != nil {
		return "", err
	}
	if answer := admitted.Annotations[v1alpha1.LabelProbe]; answer != "" {
		return answer, nil
	}
	return "", errors.New("the API server did not call usher's webhook")
}
