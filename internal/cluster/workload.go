package cluster

import (
	"slices"

	"github.com/tekton-usher/usher/internal/run"
)

// Workload caches the runs, and their unfinished pods. Only the controller has one.
type Workload struct {
	PipelineRuns, TaskRuns *Store[run.Run]
	Pods                   *Store[run.Pod]
}

// NewWorkload prepares the caches.
func NewWorkload(c *Client, namespace string) *Workload {
	unfinished := func(r *run.Run) bool { return !r.Finished() }
	return &Workload{
		PipelineRuns: NewStore(c, PipelineRuns, namespace, unfinished),
		TaskRuns:     NewStore(c, TaskRuns, namespace, unfinished),
		Pods:         NewStore(c, TaskPods, namespace, nil),
	}
}

// Current reports whether all three stores follow the cluster just now.
func (w *Workload) Current() bool {
	return w.PipelineRuns.Current() && w.TaskRuns.Current() && w.Pods.Current()
}

// Runs is the store for a kind of run.
func (w *Workload) Runs(kind run.Kind) *Store[run.Run] {
	if kind == run.TaskRun {
		return w.TaskRuns
	}
	return w.PipelineRuns
}

// Unfinished returns the unfinished runs of both kinds.
func (w *Workload) Unfinished() []*run.Run {
	return slices.Concat(w.PipelineRuns.Active(), w.TaskRuns.Active())
}

// Find returns the run that owner names, or nil. A new run under the same name is not it.
func (w *Workload) Find(namespace string, owner run.Owner) *run.Run {
	if r := w.Runs(owner.Kind).Get(namespace, owner.Name); r != nil && r.UID == owner.UID {
		return r
	}
	return nil
}

// OnRunChange is Store.OnChange for both kinds of run.
func (w *Workload) OnRunChange(changed func(old, current *run.Run)) {
	w.PipelineRuns.OnChange(changed)
	w.TaskRuns.OnChange(changed)
}
