package affinity

import (
	"context"
	"slices"

	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/workload"
)

// reader shares recent reads, since on a busy cluster many tasks wait for the same few nodes.
type reader struct {
	*reconciler

	mayReuse bool
}

func (r reader) GetVolume(ctx context.Context, name string) (*affinity.Volume, error) {
	return recently(r, "volume/"+name, func() (*affinity.Volume, error) { return r.client.GetVolume(ctx, name) })
}

func (r reader) ListPodsOn(ctx context.Context, node string) ([]*workload.Pod, error) {
	others, err := recently(r, "node/"+node, func() ([]*workload.Pod, error) { return r.client.ListOtherPodsOn(ctx, node) })
	return slices.Concat(others, r.caches.TaskPodsOn(node)), err
}

func (r reader) GetMountFailure(ctx context.Context, pod *workload.Pod) (string, error) {
	return recently(r, "mount/"+string(pod.UID), func() (string, error) { return r.client.GetMountFailure(ctx, pod) })
}

func recently[T any](r reader, key string, read func() (T, error)) (T, error) {
	stored, _ := r.reads.Get(key)
	if value, isKnown := stored.(T); isKnown && r.mayReuse {
		return value, nil
	}
	value, err := read()
	if err == nil {
		r.reads.Set(key, value, recheck)
	}
	return value, err
}
