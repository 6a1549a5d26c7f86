package cluster

import (
	"context"

	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
)

// ReadVolumes reads, live, the objects that bear on a namespace's claims.
//
// Claims come first, so that any claim's run is in the later lists unless it is
// really gone. Pods come last, to be as fresh as possible when a claim is deleted.
func ReadVolumes(ctx context.Context, c *kube.Client, namespace string) (ns volumes.Namespace, err error) {
	if ns.Claims, err = Claims.List(ctx, c, namespace); err != nil {
		return ns, err
	}
	collect := func(r *run.Run, manifest []byte) {
		if r != nil {
			ns.Runs = append(ns.Runs, r)
		}
		// A run that cannot be read may still name a claim.
		if r == nil || !r.Finished() {
			ns.Mentioned = append(ns.Mentioned, volumes.Mentions(manifest, ns.Claims)...)
		}
	}
	for _, runs := range []kube.Resource[run.Run]{PipelineRuns, TaskRuns} {
		if err := runs.Each(ctx, c, namespace, collect); err != nil {
			return ns, err
		}
	}
	if ns.Assistants, err = Assistants.List(ctx, c, namespace); err != nil {
		return ns, err
	}
	ns.Pods, err = UnfinishedPods.List(ctx, c, namespace)
	return ns, err
}
