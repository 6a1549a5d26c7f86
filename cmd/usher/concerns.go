package main

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/kube"
)

const (
	// missingAPIPoll is how soon a concern comes on once its API is served.
	missingAPIPoll = 2 * time.Second
	// tektonAPIPoll is how soon usher follows an upgrade of Tekton to another API version.
	tektonAPIPoll  = time.Minute
	extrasPatience = 10 * time.Second
)

// The APIs that usher can start without. Installers create CRDs one at a time, and in any order.
var (
	controlAPIs = []kube.API{concurrencyapi.Controls.API, concurrencyapi.ClusterControls.API}
	requestAPIs = []kube.API{resolutionapi.Requests.API}
)

// concern is a part of a server that comes on when the cluster serves the APIs that it needs.
type concern struct {
	name    string
	enabled bool
	needs   []kube.API
	caches  []kube.Cache
	// extras are caches that it can do without, and waits for only extrasPatience.
	extras []kube.Cache
	// setup, if any, is called once the caches are filled.
	setup func() error
}

// awaitTekton waits, since usher may be installed first. From then on it keeps the client's API version current.
func (s *server) awaitTekton(ctx context.Context, c *kube.Client) error {
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		_, _ = c.Discover(ctx, cluster.Tekton) // On a failure the last choice stands.
	}, tektonAPIPoll)
	return s.await(ctx, func(ctx context.Context) string {
		switch served, err := c.Serves(ctx, cluster.PipelineRuns.API, cluster.TaskRuns.API); {
		case err != nil:
			return "the API server: " + err.Error()
		case !served:
			return "Tekton Pipelines to be installed: the cluster does not serve PipelineRuns and TaskRuns"
		default:
			return ""
		}
	})
}

// startServed turns on the enabled concerns whose APIs are served, and returns those that have to wait.
// They start side by side, so that a cache which does not fill keeps no other concern off.
func (s *server) startServed(ctx context.Context, c *kube.Client, concerns []concern) (waiting []concern, err error) {
	starts, failing := errgroup.WithContext(ctx)
	for _, concern := range concerns {
		if !concern.enabled {
			continue
		}
		// An API server that does not answer has not said no. A replica that became ready now would hold no run.
		var served bool
		if err := s.await(failing, func(ctx context.Context) string {
			var err error
			if served, err = c.Serves(ctx, concern.needs...); err != nil {
				return "the API server: " + err.Error()
			}
			return ""
		}); err != nil {
			return nil, cmp.Or(starts.Wait(), err)
		}
		if served {
			starts.Go(func() error { return concern.start(ctx) })
			continue
		}
		slog.Warn("a concern stays off until the cluster serves its API", "concern", concern.name, "api", concern.needs[0].Plural)
		waiting = append(waiting, concern)
	}
	return waiting, starts.Wait()
}

// startWhenServed turns each concern on as its APIs appear, and returns when all are on.
func startWhenServed(ctx context.Context, c *kube.Client, waiting []concern) error {
	return wait.PollUntilContextCancel(ctx, missingAPIPoll, true, func(ctx context.Context) (bool, error) {
		var still []concern
		for _, concern := range waiting {
			// On a failure it is asked again at the next poll.
			if served, _ := c.Serves(ctx, concern.needs...); !served {
				still = append(still, concern)
				continue
			}
			if err := concern.start(ctx); err != nil {
				return false, err
			}
			slog.Info("a concern is on, now that the cluster serves its API", "concern", concern.name)
		}
		waiting = still
		return len(waiting) == 0, nil
	})
}

func (c concern) start(ctx context.Context) error {
	for _, extra := range c.extras {
		extra.Start(ctx)
	}
	if err := kube.Start(ctx, c.caches...); err != nil || c.setup == nil {
		return err
	}
	patience, cancel := context.WithTimeout(ctx, extrasPatience)
	defer cancel()
	_ = kube.Start(patience, c.extras...) // They are started already. One that stays empty is reported as stalled.
	return c.setup()
}
