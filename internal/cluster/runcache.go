package cluster

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/workload"
)

// RunCache caches the runs, and their unfinished pods.
type RunCache struct {
	PipelineRuns, TaskRuns *kube.Informer[run.Run]
	Pods                   *kube.Informer[workload.Pod]

	children children
}

// NewRunCache prepares the caches.
func NewRunCache(c *kube.Client, namespace string) *RunCache {
	return newRunCache(c, namespace, PipelineRuns, TaskRuns)
}

// NewAbridgedRunCache is for all namespaces, and keeps few of a run's parameters.
func NewAbridgedRunCache(c *kube.Client) *RunCache {
	return newRunCache(c, "", abridged(PipelineRuns), abridged(TaskRuns))
}

func newRunCache(c *kube.Client, namespace string, pipelineRuns, taskRuns kube.Resource[run.Run]) *RunCache {
	unfinished := func(r *run.Run) bool { return !r.Finished() }
	cache := &RunCache{
		PipelineRuns: kube.NewInformer(c, pipelineRuns, namespace, unfinished),
		TaskRuns:     kube.NewInformer(c, taskRuns, namespace, unfinished),
		Pods:         kube.NewInformer(c, TaskPods, namespace, nil),
		children:     children{byParent: map[types.UID]sets.Set[run.Owner]{}},
	}
	cache.OnRunChange(cache.children.observe)
	return cache
}

func abridged(runs kube.Resource[run.Run]) kube.Resource[run.Run] {
	runs.Read = func(data []byte) (*run.Run, error) {
		r, err := readRun(data)
		if err == nil {
			r.Abridge()
		}
		return r, err
	}
	return runs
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
func (c *RunCache) PodsIn(namespace string) []*workload.Pod { return c.Pods.In(namespace) }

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
