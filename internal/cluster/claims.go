package cluster

import (
	"context"

	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
)

// ReadVolumes reads, live, the objects that bear on a namespace's claims, for a command that has no caches.
//
// Claims come first, so that any claim's run is in the later lists unless it is
// really gone.
func ReadVolumes(ctx context.Context, c *kube.Client, namespace string) (ns volumes.Namespace, err error) {
	if ns.Claims, err = Claims.List(ctx, c, namespace); err != nil {
		return ns, err
	}
	for _, resource := range []kube.Resource[run.Run]{PipelineRuns, TaskRuns} {
		runs, err := resource.List(ctx, c, namespace)
		if err != nil {
			return ns, err
		}
		ns.Runs = append(ns.Runs, runs...)
	}
	if ns.Assistants, err = Assistants.List(ctx, c, namespace); err != nil {
		return ns, err
	}
	ns.Pods, err = UnfinishedPods.List(ctx, c, namespace)
	return ns, err
}
