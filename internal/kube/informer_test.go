package kube_test

import (
	"context"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/kube/kubetest"
)

func configMap(name, data string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: ci, name: " + name + "}, data: " + data + "}"
}

func startInformer(t *testing.T, manifests ...string) (*kubetest.Server, *kube.Informer[corev1.ConfigMap]) {
	t.Helper()
	server := kubetest.Start(t)
	server.Store(append(manifests, configMap("first", "{}"))...)
	informer := kube.NewInformer(server.Client, kube.Whole[corev1.ConfigMap]("/api/v1", "configmaps"), "", nil)
	if err := kube.Start(t.Context(), informer); err != nil {
		t.Fatal(err)
	}
	if err := kube.WaitForCacheSync(t.Context(), informer); err != nil {
		t.Fatal(err)
	}
	return server, informer
}

func TestObjectThatCannotBeReadSpoilsNoOther(t *testing.T) {
	_, informer := startInformer(t, configMap("broken", "[]"))
	if all := informer.All(); len(all) != 1 || all[0].Name != "first" {
		t.Errorf("the informer has %v", all)
	}
}

func TestHandlersHaveSeenEveryWriteOnceTheInformerHasCaughtUp(t *testing.T) {
	server, informer := startInformer(t)
	var created, updated []string
	informer.OnWatch(func(old, _ *corev1.ConfigMap) {
		if old != nil {
			updated = append(updated, old.Name)
		}
	})
	informer.OnCreate(func(c *corev1.ConfigMap) { created = append(created, c.Name) })
	server.Store(configMap("z", "{}"), configMap("first", "{edited: 'yes'}"), configMap("a", "{}"))
	// The cluster's version is now past that of any ConfigMap.
	server.Store("{apiVersion: v1, kind: Namespace, metadata: {name: ci}}")
	if err := informer.CatchUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(created, []string{"z", "a"}) || informer.Get("ci", "first").Data["edited"] != "yes" {
		t.Errorf("it reported the creation of %v, and has %v", created, informer.All())
	}
	if !slices.Equal(updated, []string{"first"}) {
		t.Errorf("it reported the update of %v", updated)
	}
}

func TestCacheIsNotInSyncUntilItHasWhatItsBrokenWatchMissed(t *testing.T) {
	server, informer := startInformer(t)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	server.Fail("configmaps", http.StatusServiceUnavailable)
	kubetest.Eventually(t, "the cache counts as behind", func() bool { return kube.WaitForCacheSync(ended, informer) != nil })
	server.Store(configMap("missed", "{}"))
	server.Fail("configmaps", 0)

	if err := kube.WaitForCacheSync(t.Context(), informer); err != nil || informer.Get("ci", "missed") == nil {
		t.Errorf("got %v, with %v in the cache", err, informer.All())
	}
}
