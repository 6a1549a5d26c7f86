package concurrencyapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/plan"
	"github.com/tekton-usher/usher/internal/run"
)

var errReplaced = errors.New("another run has taken its name")

// ReadPlan reads a started PipelineRun whole, and the child Pipelines of its namespace. It has tasks find the local Tasks.
func (c Client) ReadPlan(ctx context.Context, r *run.Run, facts concurrency.Facts, tasks Lookup) (*plan.Plan, error) {
	manifest, err := cluster.PipelineRuns.GetJSON(ctx, c.Kube, r.Namespace, r.Name)
	if err != nil {
		return nil, err
	}
	root, pipeline, err := plan.ReadStarted(manifest)
	if err != nil || root.UID != r.UID {
		return nil, cmp.Or(err, errReplaced)
	}
	known := map[intake.DefinitionKey]*definition.Definition{}
	found := plan.Of(root, pipeline, facts, func(child *run.Run) definition.Result {
		key := intake.DefinitionKeyOf(child)
		if _, isKnown := known[key]; !isKnown && err == nil && cluster.IsObjectName(key.Name) {
			if key.Kind == run.TaskRun {
				known[key], err = tasks.LocalDefinition(ctx, child)
			} else {
				known[key], err = kube.Optional(pipelinesWithTasks.Get(ctx, c.Kube, child.Namespace, key.Name))
			}
		}
		return definition.OnArrival(child, known[key])
	})
	return found, err
}

var pipelinesWithTasks = kube.Resource[definition.Definition]{API: Pipelines.API, Read: definition.ReadWithTasks}
