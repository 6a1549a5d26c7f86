package concurrencyapi

import (
	"context"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/kube"
)

// LiveControls are the controls that bear on a namespace, as the API server has them.
type LiveControls struct {
	All []*Control
	// Served is false if the cluster has no such resource.
	Served bool
	// ClusterErr says why All lacks the cluster controls, if it does. Few tenants may list them.
	ClusterErr error
}

// ReadControls reads the controls of a namespace, or of all if it is empty, and the cluster controls.
func ReadControls(ctx context.Context, c *kube.Client, namespace string) (LiveControls, error) {
	var (
		live   LiveControls
		shared []*Control
		reads  sync.WaitGroup
	)
	reads.Go(func() { shared, live.ClusterErr = kube.Optional(ClusterControls.List(ctx, c, "")) })
	own, err := Controls.List(ctx, c, namespace)
	reads.Wait()
	live.All, live.Served = slices.Concat(own, shared), !apierrors.IsNotFound(err)
	return live, kube.IgnoreNotFound(err)
}

// Compiled leaves out the statuses.
func (l LiveControls) Compiled() []*concurrency.Control {
	compiled := make([]*concurrency.Control, len(l.All))
	for i, control := range l.All {
		compiled[i] = control.Control
	}
	return compiled
}
