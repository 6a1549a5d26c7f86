package cluster

import (
	"slices"

	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

// RunCache caches the runs, and their unfinished pods. Only the controller has one.
type RunCache struct {
	PipelineRuns, TaskRuns *kube.Informer[run.Run]
	Pods                   *kube.Informer[run.Pod]
}

// NewRunCache prepares the caches.
func NewRunCache(c *kube.Client, namespace string) *RunCache {
	unfinished := func(r *run.Run) bool { return !r.Finished() }
	return &RunCache{
		PipelineRuns: kube.NewInformer(c, PipelineRuns, namespace, unfinished),
		TaskRuns:     kube.NewInformer(c, TaskRuns, namespace, unfinished),
		Pods:         kube.NewInformer(c, TaskPods, namespace, nil),
	}
}

// Current reports whether all three stores follow the cluster just now.
func (w *RunCache) Current() bool {
	return w.PipelineRuns.Current() && w.TaskRuns.Current() && w.Pods.Current()
}

// Runs is the store for a kind of run.
func (w *RunCache) Runs(kind run.Kind) *kube.Informer[run.Run] {
	if kind == run.TaskRun {
		return w.TaskRuns
	}
	return w.PipelineRuns
}

// Unfinished returns the unfinished runs of both kinds.
func (w *RunCache) Unfinished() []*run.Run {
	return slices.Concat(w.PipelineRuns.Active(), w.TaskRuns.Active())
}

// Find returns the run that owner names, or nil. A new run under the same name is not it.
func (w *RunCache) Find(namespace string, owner run.Owner) *run.Run {
	if r := w.Runs(owner.Kind).Get(namespace, owner.Name); r != nil && r.UID == owner.UID {
		return r
	}
	return nil
}

// OnRunChange is Store.OnChange for both kinds of run.
func (w *RunCache) OnRunChange(changed func(old, current *run.Run)) {
	w.PipelineRuns.OnChange(changed)
	w.TaskRuns.OnChange(changed)
}
