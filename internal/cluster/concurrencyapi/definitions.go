package concurrencyapi

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Definitions is the resource that a kind of run refers to.
func Definitions(kind run.Kind) kube.Resource[definition.Definition] {
	if kind == run.TaskRun {
		return Tasks
	}
	return Pipelines
}

// LocalDefinition reads the run's Pipeline or Task. It is nil if the run has none in its namespace.
func (c Client) LocalDefinition(ctx context.Context, r *run.Run) (*definition.Definition, error) {
	return readDefinition(ctx, c.Kube, r.Namespace, r.Kind, definition.LocalName(r))
}

func readDefinition(ctx context.Context, c *kube.Client, namespace string, kind run.Kind, name string) (*definition.Definition, error) {
	if !cluster.IsObjectName(name) {
		return nil, nil //nolint:nilnil // No object can have such a name, which is Tekton's to report.
	}
	return kube.Optional(Definitions(kind).Get(ctx, c, namespace, name))
}

// DefinitionClient is the definition.Client of a real cluster.
type DefinitionClient struct {
	Client

	Tekton func() tekton.Settings
	// ReadOnly finds the request that the controller has made, and makes none.
	ReadOnly bool
}

// RequestDefinition makes the very request that Tekton will make for the run.
func (c DefinitionClient) RequestDefinition(ctx context.Context, r *run.Run) (string, error) {
	// The cached run has only digests of its long parameters.
	manifest, err := cluster.Runs(r.Kind).GetJSON(ctx, c.Kube, r.Namespace, r.Name)
	if err != nil {
		return "", err
	}
	request, err := resolutionapi.RequestFor(manifest, c.Tekton())
	switch {
	case err != nil:
		return "", fmt.Errorf("%w: %w", definition.ErrUnfetchable, err)
	case c.ReadOnly:
		return request.Name, nil
	}
	if err := c.createRequest(ctx, request); err != nil {
		return "", err
	}
	return request.Name, nil
}

func (c DefinitionClient) createRequest(ctx context.Context, request *resolutionapi.NewRequest) error {
	switch _, err := resolutionapi.Requests.Create(ctx, c.Kube, request); {
	case apierrors.IsAlreadyExists(err):
		return nil
	case kube.IsRefused(err): // Also where the cluster serves no ResolutionRequests.
		return fmt.Errorf("%w: %w", definition.ErrUnfetchable, err)
	default:
		return err
	}
}

// GetRequest reads a ResolutionRequest with its data, or nil.
func (c DefinitionClient) GetRequest(ctx context.Context, namespace, name string) (*resolution.Request, error) {
	data, err := resolutionapi.Requests.GetJSON(ctx, c.Kube, namespace, name)
	if err != nil {
		return nil, kube.IgnoreNotFound(err)
	}
	request := new(resolution.Request)
	return request, json.Unmarshal(data, request, apijson.Options)
}
