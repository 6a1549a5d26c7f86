package cluster_test

import (
	"context"
	"net/http"
	"slices"
	"testing"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/kube/kubetest"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

const (
	namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: ci, labels: {team: a}}}"
	lock      = "{apiVersion: tekton.dev/v1alpha1, kind: ConcurrencyControl, metadata: {namespace: ci, name: lock}, spec: {strategy: Queue}}"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryWatchGatesTheController(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, plural := range []string{
		"namespaces", "configmaps", "concurrencycontrols", "clusterconcurrencycontrols", "pipelines", "tasks",
		"pipelineruns", "taskruns", "pods", "statefulsets", "persistentvolumeclaims", "resolutionrequests", "resourcequotas", "storageclasses",
	} {
		t.Run(plural, func(t *testing.T) {
			t.Parallel()
			server := kubetest.Start(t)
			server.Store(namespace)
			c := cluster.NewControllerCache(server.Client, "tekton-pipelines", false)
			others := []kube.Cache{c.PipelineRuns, c.TaskRuns, c.Pods, c.Assistants, c.Claims, c.Requests, c.Quotas, c.StorageClasses}
			must(t, kube.Start(t.Context(), slices.Concat(c.ClusterInformers(), c.ControlInformers(), others)...))
			must(t, c.WaitForCacheSync(t.Context()))

			server.Fail(plural, http.StatusServiceUnavailable)
			kubetest.Eventually(t, "the caches count as behind", func() bool { return c.WaitForCacheSync(ended) != nil })
		})
	}
}

// admissionCache has what the server has now, and sees nothing that is stored later.
func admissionCache(t *testing.T, server *kubetest.Server) *cluster.ControlCache {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	c := cluster.NewControlCache(cluster.NewClusterCache(server.Client, "tekton-pipelines"), false)
	must(t, kube.Start(ctx, append(c.ClusterInformers(), c.ControlInformers()...)...))
	server.TakeRequests()
	return c
}

func isGoverned(t *testing.T, lookup func(context.Context, *run.Run) (*concurrency.Index, concurrency.Facts, error), r *run.Run) bool {
	t.Helper()
	index, facts, err := lookup(t.Context(), r)
	must(t, err)
	return concurrency.Assign(r, facts, index).Governed()
}

func TestStrictLookupFindsAControlThatTheCacheLacks(t *testing.T) {
	server := kubetest.Start(t)
	server.Store(namespace)
	c := cluster.NewControlCache(cluster.NewClusterCache(server.Client, "tekton-pipelines"), false)
	server.Store(lock)
	if r := PipelineRun("a").Run; isGoverned(t, c.Cached, r) || !isGoverned(t, c.Live, r) {
		t.Error("want the run governed by the live read alone")
	}
	server.Fail("concurrencycontrols", http.StatusInternalServerError)
	if _, _, err := c.Live(t.Context(), PipelineRun("a").Run); err == nil {
		t.Error("a failed read admits the run unheld")
	}
}

func TestStrictLookupReadsNothingForARunThatTheCacheHolds(t *testing.T) {
	server := kubetest.Start(t)
	server.Store(namespace, lock)
	c := admissionCache(t, server)
	if !isGoverned(t, c.Live, PipelineRun("a").Run) {
		t.Error("the run is not governed")
	}
	if requests := server.TakeRequests(); len(requests) > 0 {
		t.Errorf("it asked for %v", requests)
	}
}

func TestPipelineThatWasCreatedWithItsRunIsReadLive(t *testing.T) {
	server := kubetest.Start(t)
	server.Store(namespace, lock)
	c := admissionCache(t, server)
	server.Store("{apiVersion: tekton.dev/v1, kind: Pipeline, metadata: {namespace: ci, name: build, labels: {app: shop}}}")
	_, facts, err := c.Cached(t.Context(), PipelineRun("a").With(func(r *run.Run) { r.Ref = &run.Ref{Name: "build"} }).Run)
	if err != nil || facts.Definition.Definition == nil || facts.Definition.Definition.Labels["app"] != "shop" || facts.NamespaceLabels["team"] != "a" {
		t.Errorf("got %+v, %v", facts, err)
	}
}
