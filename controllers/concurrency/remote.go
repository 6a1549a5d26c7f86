package concurrency

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// remote follows the fetching of one held run's Pipeline, whose name a control depends on.
type remote struct {
	request    string
	definition *run.Definition
	// failed leaves the run to be placed on the labels that it has, and failed by Tekton in its own words.
	failed bool
}

func (f *remote) inform(r *run.Run, facts *concurrency.Facts) {
	if concurrency.HasUnnamedPipeline(r) {
		facts.Definition, facts.Unresolvable = f.definition, f.failed
	}
}

// fetch takes the next step: it creates the request, or reads its answer.
func (f *remote) fetch(ctx context.Context, env *cluster.ClusterCache, requests *kube.Informer[resolution.Request], r *run.Run) error {
	if f.request == "" {
		if err := f.create(ctx, env, r); err != nil || f.failed {
			return err
		}
	}
	if cached := requests.Get(r.Namespace, f.request); cached != nil && cached.Outcome() == run.Unfinished {
		return nil
	}
	var err error
	if f.definition, f.failed, err = cluster.ReadFetched(ctx, env.Client, r.Namespace, f.request); apierrors.IsNotFound(err) {
		f.request = ""
	}
	return err
}

func (f *remote) create(ctx context.Context, env *cluster.ClusterCache, r *run.Run) error {
	// The cached run has only digests of its long parameters.
	manifest, err := cluster.PipelineRuns.GetJSON(ctx, env.Client, r.Namespace, r.Name)
	if err != nil {
		return err
	}
	request, err := cluster.RequestForPipeline(manifest, env.Tekton())
	if err != nil {
		f.failed = true
		return nil //nolint:nilerr // Tekton will report the same mistake on the run.
	}
	_, err = cluster.Requests.Create(ctx, env.Client, request)
	switch {
	case err == nil || apierrors.IsAlreadyExists(err):
		f.request = request.Name
	case scheduler.Refused(err): // Also where the cluster serves no ResolutionRequests.
		log.FromContext(ctx).Error(err, "cannot fetch a run's Pipeline early, so the run is placed on the labels that it has", "run", r.Key())
		f.failed = true
	default:
		return err
	}
	return nil
}
