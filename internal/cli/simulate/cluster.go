package simulate

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

// ReadCluster adds the stored runs of the namespaces that the controls can reach. Whatever else it cannot read is a gap.
func (h *History) ReadCluster(ctx context.Context, c *kube.Client, controls *concurrency.Index, tektonNamespace string,
	added func(),
) error {
	namespaces := sets.New[string]()
	for _, control := range controls.All() {
		namespaces.Insert(control.Namespace)
	}
	if namespaces.Has("") {
		namespaces = sets.New("")
	}
	if settings, err := cluster.ReadTekton(ctx, c, tektonNamespace); err == nil && settings.Version != "" {
		h.Tekton = settings
	}
	for namespace := range namespaces {
		if err := h.readRuns(ctx, c, namespace, added); err != nil {
			return err
		}
	}
	withRuns := sets.New[string]()
	for _, r := range h.runs {
		withRuns.Insert(r.Namespace)
	}
	for namespace := range withRuns {
		if ns, err := cluster.Namespaces.Get(ctx, c, "", namespace); err == nil {
			h.namespaces[namespace] = ns.Labels
		}
		if h.needsOutlines {
			env, err := concurrencyapi.ReadEnvironment(ctx, c, namespace, tektonNamespace)
			if h.limitRanges[namespace], h.defaults = env.LimitRange, env.Defaults; err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (h *History) readRuns(ctx context.Context, c *kube.Client, namespace string, added func()) error {
	for _, kind := range []run.Kind{run.PipelineRun, run.TaskRun} {
		if !h.kinds.Has(kind) && !h.needsOutlines {
			continue
		}
		err := cluster.Runs(kind).Each(ctx, c, namespace, func(_ *run.Run, data []byte) {
			_ = h.addRun(data) // It has just been read.
			added()
		})
		if err != nil {
			return err
		}
	}
	if h.needsOutlines {
		for kind, resource := range map[string]run.Kind{"Pipeline": run.PipelineRun, "Task": run.TaskRun} {
			err := concurrencyapi.Definitions(resource).Each(ctx, c, namespace,
				func(_ *definition.Definition, data []byte) { _ = h.add(kind, data) })
			if err != nil {
				h.Gaps = append(h.Gaps, fmt.Sprintf("the %ss could not be read: %v", kind, err))
			}
		}
	}
	return nil
}
