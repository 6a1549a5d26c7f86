package concurrency

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/plan"
	"github.com/tekton-usher/usher/internal/run"
)

// linesPerSecond is for the whole cluster. Each waiting line also costs Tekton two webhook calls and a reconcile.
const linesPerSecond = 20

// Setup adds the reconciler, the reporter of statuses and gauges, and the announcer of waits.
func Setup(mgr manager.Manager, deps controllers.Deps) error {
	client := liveClient{
		DefinitionClient: concurrencyapi.DefinitionClient{Client: concurrencyapi.Client{Client: deps.Client}, Tekton: deps.Cache.Tekton},
		cached:           deps.Cache,
	}
	client.outliner = concurrencyapi.NewOutliner(client.DefinitionClient, deps.Config.TektonNamespace, deps.Cache.Request)
	c := New(deps.Env, deps.Cache, client, &Lanes{}, flowcontrol.NewTokenBucketRateLimiter(linesPerSecond, linesPerSecond))
	c.FollowCreations(deps.Cache.PipelineRuns.OnWatch, deps.Cache.PipelineRuns.OnChange)
	watched := controllers.NewWatchdog("concurrency", c, deps.Clock)
	err := cmp.Or(mgr.Add(everyRound(c.Announce)), mgr.Add(everyRound(c.Report)), mgr.Add(watched))
	if err != nil {
		return err
	}
	// One worker, since two could take the same namespace just as it moves between partitions. It never waits for a write.
	return controllers.Register(mgr, "concurrency", 1, watched, func(queue controllers.Queue) {
		c.Lead(watchesOf(deps.Cache), func(key string) { queue.Add(controllers.Key("", key)) })
	})
}

type liveClient struct {
	concurrencyapi.DefinitionClient

	cached   concurrencyapi.Lookup
	outliner *concurrencyapi.Outliner
}

func (c liveClient) ReadOutline(ctx context.Context, r *run.Run, fetch intake.Fetch) (*run.Run, *peak.Outline, error) {
	return c.outliner.Read(ctx, r, fetch)
}

func (c liveClient) ReadPlan(ctx context.Context, r *run.Run, facts concurrency.Facts) (*plan.Plan, error) {
	return c.Client.ReadPlan(ctx, r, facts, c.cached)
}

func (liveClient) Evaluate(control *concurrency.Control, r *run.Run, facts concurrency.Facts) concurrency.Demand {
	return control.Evaluate(r, facts)
}

// everyRound repeats a step while this replica leads.
func everyRound(step func(context.Context)) manager.RunnableFunc {
	return func(ctx context.Context) error {
		wait.UntilWithContext(ctx, step, reportEvery)
		return nil
	}
}

func watchesOf(cache *controllers.Cache) Watches {
	return Watches{
		Namespaces: cache.Namespaces.OnChange, Runs: cache.OnRunChange, Pods: cache.Pods.OnChange, AssistantPods: cache.AssistantPods.OnChange,
		Requests: cache.Requests.OnChange, Quotas: cache.Quotas.OnChange, Controls: cache.OnEdit,
		Definitions: func(changed func(old, current *definition.Definition)) {
			cache.Pipelines.OnChange(changed)
			cache.Tasks.OnChange(changed)
		},
		Settings: func(changed func()) {
			cache.OnTektonChange(changed)
			cache.StorageClasses.OnChange(func(_, _ *concurrencyapi.StorageClass) { changed() })
		},
	}
}
