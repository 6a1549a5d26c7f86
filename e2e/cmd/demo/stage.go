package main

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

// stage is one case's namespace. After its first error it does nothing, so that a case reads as a plain list of steps.
type stage struct {
	*sandbox.Sandbox

	client    *kube.Client
	namespace string
	err       error
}

func (s *stage) open(ctx context.Context) {
	if s.kubectl(ctx, "", "create", "namespace", s.namespace); s.err == nil {
		s.err = s.AwaitNamespace(ctx, s.namespace)
	}
}

func (s *stage) kubectl(ctx context.Context, stdin string, args ...string) string {
	var output sandbox.Output
	if s.err == nil {
		output, s.err = s.Run(ctx, stdin, "kubectl", append(args, "-n", s.namespace)...)
	}
	return output.Stdout
}

// create returns the name of the last object.
func (s *stage) create(ctx context.Context, manifests string) string {
	names := strings.TrimSpace(s.kubectl(ctx, manifests, "create", "-f", "-", "-o", "name"))
	return names[strings.LastIndex(names, "/")+1:]
}

func list[V any](ctx context.Context, s *stage, resource kube.Resource[V]) (views []*V) {
	if s.err == nil {
		views, s.err = resource.List(ctx, s.client, s.namespace)
	}
	return views
}

// within reports whether a condition came true in time.
func (s *stage) within(ctx context.Context, limit time.Duration, condition func() bool) bool {
	return wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, limit, true, func(context.Context) (bool, error) {
		return condition(), s.err
	}) == nil
}

// await returns a run once it has finished or settled reports true, or as it is after two minutes.
func (s *stage) await(ctx context.Context, name string, settled func() bool) *run.Run {
	r := &run.Run{}
	s.within(ctx, 2*time.Minute, func() bool {
		for _, candidate := range list(ctx, s, cluster.PipelineRuns) {
			if candidate.Name == name {
				r = candidate
			}
		}
		return r.Finished() || settled != nil && settled()
	})
	return r
}
