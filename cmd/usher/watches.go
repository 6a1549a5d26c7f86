package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tekton-usher/usher/internal/kube"
)

const watchCheckInterval = 5 * time.Second

// reportStalls tells of each watch that has not followed the cluster for half a minute, until ctx ends.
func reportStalls(ctx context.Context, readiness *Readiness, stalled *prometheus.GaugeVec, informers []kube.Cache) {
	byResource := map[string][]kube.Cache{}
	for _, informer := range informers {
		byResource[informer.Resource()] = append(byResource[informer.Resource()], informer)
	}
	for resource, caches := range byResource {
		gauge := stalled.WithLabelValues(resource)
		go wait.UntilWithContext(ctx, func(ctx context.Context) {
			err := kube.WaitForCacheSync(ctx, caches...)
			isStalled := err != nil && ctx.Err() == nil
			readiness.SetStalled(resource, isStalled)
			if !isStalled {
				gauge.Set(0)
				return
			}
			gauge.Set(1)
			slog.Warn("a watch has stalled, and the work that depends on it waits", "resource", resource)
		}, watchCheckInterval)
	}
}
