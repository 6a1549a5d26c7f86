package controllers_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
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

func TestEachConcernWaitsOnlyForItsOwnWatches(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	type gated struct{ scheduling, volumes bool }
	both, scheduling, volumes := gated{true, true}, gated{scheduling: true}, gated{volumes: true}
	for plural, want := range map[string]gated{
		"namespaces": both, "configmaps": both, "pipelineruns": both, "taskruns": both, "pods": both,
		"concurrencycontrols": scheduling, "clusterconcurrencycontrols": scheduling, "pipelines": scheduling, "tasks": scheduling,
		"statefulsets": volumes, "persistentvolumeclaims": volumes,
		"resolutionrequests": {}, "resourcequotas": {}, "storageclasses": {}, "nodes": {},
	} {
		t.Run(plural, func(t *testing.T) {
			t.Parallel()
			server := kubetest.Start(t)
			server.Store(namespace)
			c := controllers.NewCache(server.Client, "tekton-pipelines", false)
			must(t, kube.Start(t.Context(), c.Informers()...))
			must(t, kube.WaitForCacheSync(t.Context(), c.Informers()...))

			server.Fail(plural, http.StatusServiceUnavailable)
			for _, informer := range c.Informers() {
				kubetest.Eventually(t, "it counts as behind", func() bool {
					return informer.Resource() != plural || kube.WaitForCacheSync(ended, informer) != nil
				})
			}
			if got := (gated{c.WaitForSchedulingCaches(ended) != nil, c.WaitForVolumeCaches(ended) != nil}); got != want {
				t.Errorf("got %+v", got)
			}
		})
	}
}

// admissionCache has what the server has now, and sees nothing that is stored later.
func admissionCache(t *testing.T, server *kubetest.Server) *concurrencyapi.ControlCache {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	c := concurrencyapi.NewControlCache(cluster.NewCache(server.Client, "tekton-pipelines"), false)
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
	c := concurrencyapi.NewControlCache(cluster.NewCache(server.Client, "tekton-pipelines"), false)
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
	found := facts.Definition.Definition
	if err != nil || found == nil || found.Labels["app"] != "shop" || facts.NamespaceLabels["team"] != "a" {
		t.Errorf("got %+v, %v", facts, err)
	}
}
