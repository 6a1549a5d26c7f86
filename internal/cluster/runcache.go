package cluster

import (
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

// Runs is the informer for a kind of run.
func (c *RunCache) Runs(kind run.Kind) *kube.Informer[run.Run] {
	if kind == run.TaskRun {
		return c.TaskRuns
	}
	return c.PipelineRuns
}

// UnfinishedIn returns a namespace's unfinished runs of both kinds.
func (c *RunCache) UnfinishedIn(namespace string) []*run.Run {
	return append(c.PipelineRuns.ActiveIn(namespace), c.TaskRuns.ActiveIn(namespace)...)
}

// PodsIn returns a namespace's unfinished task pods.
func (c *RunCache) PodsIn(namespace string) []*run.Pod { return c.Pods.In(namespace) }

// Find returns the run that owner names, or nil. A new run under the same name is not it.
func (c *RunCache) Find(namespace string, owner run.Owner) *run.Run {
	if r := c.Runs(owner.Kind).Get(namespace, owner.Name); r != nil && r.UID == owner.UID {
		return r
	}
	return nil
}

// OnRunChange is Informer.OnChange for both kinds of run.
func (c *RunCache) OnRunChange(changed func(old, current *run.Run)) {
	c.PipelineRuns.OnChange(changed)
	c.TaskRuns.OnChange(changed)
}
