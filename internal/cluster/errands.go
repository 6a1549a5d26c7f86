package cluster

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Confirm makes the live reads that the scheduler asks for.
func (c Client) Confirm(ctx context.Context, confirmation scheduler.Confirmation) (scheduler.Reading, error) {
	var (
		reading   = scheduler.Reading{Definitions: map[scheduler.DefinitionKey]*run.Definition{}}
		namespace = confirmation.Namespace
		reads     errgroup.Group
	)
	reads.Go(func() error {
		live, err := ReadControls(ctx, c.Kube, namespace)
		reading.Controls = live.Compiled()
		return cmp.Or(err, live.ClusterErr)
	})
	reads.Go(func() error {
		ns, err := c.GetNamespace(ctx, namespace)
		if err == nil {
			reading.NamespaceLabels = ns.Labels
		}
		return err
	})
	reads.Go(func() error {
		for key, whole := range confirmation.Definitions {
			definition, err := readDefinition(ctx, c.Kube, namespace, key.Kind, key.Name)
			if err != nil {
				return err
			}
			if !whole {
				definition = omitIfLarge(definition)
			}
			reading.Definitions[key] = definition
		}
		return nil
	})
	err := reads.Wait()
	return reading, err
}

// Fetch takes the next step in fetching a held run's remote Pipeline: it creates the request, or reads its answer.
func (c Client) Fetch(ctx context.Context, fetch scheduler.Fetch, settings tekton.Settings) (scheduler.Fetched, error) {
	if fetch.Request != "" {
		return c.readFetched(ctx, fetch.Run.Namespace, fetch.Request)
	}
	request, err := c.requestFor(ctx, fetch.Run, settings)
	if request == nil {
		return scheduler.Fetched{Failed: err == nil}, err
	}
	_, err = Requests.Create(ctx, c.Kube, request)
	switch {
	case err == nil || apierrors.IsAlreadyExists(err):
		return scheduler.Fetched{Request: request.Name}, nil
	case scheduler.Refused(err): // Also where the cluster serves no ResolutionRequests.
		slog.Error("cannot fetch a run's Pipeline early, so the run is assigned on the labels that it has", "run", fetch.Run.Key(), "error", err)
		return scheduler.Fetched{Failed: true}, nil
	default:
		return scheduler.Fetched{}, err
	}
}

// PeekFetched reads the answer to the request that the controller has made for a run's Pipeline. It creates none.
func (c Client) PeekFetched(ctx context.Context, r *run.Run, settings tekton.Settings) (scheduler.Fetched, error) {
	request, err := c.requestFor(ctx, r, settings)
	if request == nil {
		return scheduler.Fetched{Failed: err == nil}, err
	}
	return c.readFetched(ctx, r.Namespace, request.Name)
}

// requestFor gives neither a request nor an error for a reference with a mistake in it, which Tekton will report on the run.
func (c Client) requestFor(ctx context.Context, r *run.Run, settings tekton.Settings) (*NewRequest, error) {
	// The cached run has only digests of its long parameters.
	manifest, err := PipelineRuns.GetJSON(ctx, c.Kube, r.Namespace, r.Name)
	if err != nil {
		return nil, err
	}
	request, _ := RequestForPipeline(manifest, settings)
	return request, nil
}

func (c Client) readFetched(ctx context.Context, namespace, name string) (scheduler.Fetched, error) {
	data, err := Requests.GetJSON(ctx, c.Kube, namespace, name)
	if err != nil {
		return scheduler.Fetched{}, kube.IgnoreNotFound(err)
	}
	fetched := scheduler.Fetched{Request: name}
	var request resolution.Request
	if err := json.Unmarshal(data, &request, run.JSONOptions); err != nil || request.Outcome() == run.Unfinished {
		return fetched, err
	}
	if request.Outcome() == run.Succeeded {
		fetched.Definition, _ = request.Definition() // Tekton will say what is wrong with it.
	}
	// Each held run keeps its own, and only the name is essential.
	if definition := fetched.Definition; definition != nil && definition.Size() > maxCachedDefinition {
		fetched.Definition = &run.Definition{Name: run.Digest(definition.Name)}
	}
	fetched.Failed = fetched.Definition == nil
	return fetched, nil
}
