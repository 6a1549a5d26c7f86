package clustertest

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/plan"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/run/runtest"
)

// This is as much of Tekton as the locks need: it creates a scripted run's tasks in their order, and lists them in its status.

// Script gives a run a pipeline, as the inside of a pipelineSpec. A task that names no Task or Pipeline gets an inline Task.
func (c *Cluster) Script(b runtest.Builder, spec string) runtest.Builder {
	c.T.Helper()
	var parsed definition.PipelineSpec
	encoded, err := yaml.YAMLToJSON([]byte("{" + spec + "}"))
	if err == nil {
		err = json.Unmarshal(encoded, &parsed)
	}
	if err != nil {
		c.T.Fatal(err)
	}
	c.script(b.Name, parsed.AllTasks())
	c.locked(func() { c.pipelineSpecs[b.Name] = encoded })
	return b
}

func (c *Cluster) script(name string, tasks []definition.Task) {
	for i, task := range tasks {
		if task.Ref == nil && task.Spec == nil && !task.MakesPipelineRun() {
			tasks[i].Spec = []byte("{}")
		}
	}
	c.locked(func() { c.scripts[name] = tasks })
}

func (c *Cluster) scriptOf(name string) (tasks []definition.Task) {
	c.locked(func() { tasks = c.scripts[name] })
	return tasks
}

func (a api) ReadPlan(_ context.Context, r *run.Run, facts concurrency.Facts) (*plan.Plan, error) {
	a.Requests.Add("plan " + r.Name)
	return plan.Of(r, plan.Pipeline{Tasks: a.scriptOf(r.Name)}, facts, a.Definition), a.ReadErr
}

func (a api) ChildrenOf(parent *run.Run) []*run.Run {
	return slices.DeleteFunc(a.Runs.cachedIn(parent.Namespace), func(r *run.Run) bool { return r.Parent.UID != parent.UID })
}

// Play lets the controller and Tekton work until both are idle. It returns the controller's decisions.
func (c *Cluster) Play() (decided []Write) {
	for hasMoved := true; hasMoved; {
		decided, hasMoved = append(decided, c.Settle()...), false
		for _, r := range c.Runs.All() {
			hasMoved = c.Advance(r.Name) || hasMoved
		}
	}
	return decided
}

// Advance is one pass of Tekton over a run. It reports whether that has changed anything.
func (c *Cluster) Advance(name string) (hasMoved bool) {
	r, tasks, before := c.Run(name), c.scriptOf(name), c.version
	switch {
	case r == nil || r.Finished() || r.SpecStatus.Pending() || r.Deleting:
	case tasks == nil && c.scriptOf(r.Parent.Name) == nil:
	case r.SpecStatus.Abrupt() && (tasks == nil || !r.Resolved):
		c.Fail(name)
	case !r.Resolved:
		c.Resolve(name)
	case tasks != nil && (!r.GateIsClosed() || r.SpecStatus.Abrupt()):
		c.advanceTasks(r, tasks)
	}
	return c.version != before
}

func (c *Cluster) advanceTasks(r *run.Run, tasks []definition.Task) {
	progress := run.Progress{Children: map[string]int{}, Skipped: slices.Clone(r.Progress.Skipped)}
	isDone := func(task definition.Task) bool {
		isGoing := func(name string) bool { return c.Run(name) == nil || !c.Run(name).Finished() }
		return slices.Contains(progress.Skipped, task.Name) || !slices.ContainsFunc(childNames(r, task), isGoing)
	}
	isStopping := r.SpecStatus.Cancels() || slices.ContainsFunc(c.Runs.All(), func(child *run.Run) bool {
		return child.Parent.UID == r.UID && child.Outcome == run.Failed
	})
	for _, task := range tasks {
		isDue := !slices.ContainsFunc(tasks, func(other definition.Task) bool {
			return !isDone(other) && (slices.Contains(task.After(), other.Name) || task.IsFinally && !other.IsFinally)
		})
		isCancelled := r.SpecStatus.Abrupt() || r.SpecStatus == run.CancelledRunFinally && !task.IsFinally
		switch names := childNames(r, task); {
		case slices.Contains(progress.Skipped, task.Name):
		case c.Run(names[0]) != nil:
			if progress.Children[task.Name] = len(names); isCancelled && !task.MakesPipelineRun() {
				c.cancelTasks(names)
			}
		case isCancelled || isStopping && !task.IsFinally, isDue && slices.ContainsFunc(task.When, isFalse):
			progress.Skipped = append(progress.Skipped, task.Name)
		case isDue:
			progress.Children[task.Name] = c.createChildren(r, task, names)
		}
	}
	c.conclude(r, progress, isDone, isStopping)
}

// conclude ends the run, or stores its progress.
func (c *Cluster) conclude(r *run.Run, progress run.Progress, isDone func(definition.Task) bool, isStopping bool) {
	tasks := c.scriptOf(r.Name)
	// Tekton cancels no child pipeline, and gives up on a run that has one: for good, or in a graceful cancel until that has ended.
	cannotCancel := slices.ContainsFunc(tasks, func(t definition.Task) bool {
		isInTheWay := r.SpecStatus.Abrupt() && !c.OverlooksChildren || r.SpecStatus == run.CancelledRunFinally && !t.IsFinally && !isDone(t)
		return t.MakesPipelineRun() && progress.Children[t.Name] > 0 && isInTheWay
	})
	switch {
	case cannotCancel:
		if !r.CouldNotCancel() {
			c.Store(c.Copy(r.Name).With(func(r *run.Run) { r.Reason = "PipelineRunCouldntCancel" }).Run)
		}
	case r.SpecStatus.Abrupt() || isStopping && !slices.ContainsFunc(tasks, func(t definition.Task) bool { return !isDone(t) }):
		c.Fail(r.Name)
	case !slices.ContainsFunc(tasks, func(t definition.Task) bool { return !isDone(t) }):
		c.Finish(r.Name)
	case !progress.Equal(r.Progress):
		c.Store(c.Copy(r.Name).With(func(r *run.Run) { r.Progress, r.HasTasks, r.Reason = progress, len(progress.Children) > 0, "" }).Run)
	}
}

// isFalse takes every result for "no".
func isFalse(when definition.When) bool {
	return !slices.Contains(when.Values, when.Input) && !slices.Contains(when.Values, "no")
}

func shardsOf(task definition.Task) (values []string) {
	if len(task.Matrix.Params) > 0 {
		_ = json.Unmarshal([]byte(task.Matrix.Params[0].Value.Text), &values) // A test writes them out.
	}
	return values
}

func childNames(parent *run.Run, task definition.Task) (names []string) {
	for i := range shardsOf(task) {
		names = append(names, parent.Name+"-"+task.Name+"-"+strconv.Itoa(i))
	}
	if names == nil {
		return []string{parent.Name + "-" + task.Name}
	}
	return names
}

func (c *Cluster) createChildren(r *run.Run, task definition.Task, names []string) int {
	parent := definition.Parent{Run: r, Expander: r.Params.Expander()}
	for i, name := range names {
		child := parent.ChildFor(task, definition.Metadata{})
		child.Name, child.UID, child.CreatedBy = name, types.UID(name+"-"+strconv.Itoa(c.version)), run.ByParent(r.UID)
		if values := shardsOf(task); values != nil {
			child.Params[len(child.Params)-1].Value.Text = values[i]
		}
		if task.MakesPipelineRun() {
			c.script(name, task.InlinePipeline().AllTasks())
			maps.Copy(child.Labels, c.ChildLabels[task.Name])
		}
		if c.WebhookIsDown {
			child.Created, child.BroughtArrival, child.CreatedBy = c.Now().Truncate(time.Second), true, r.CreatedBy
			c.Store(child)
			continue
		}
		c.Submit(runtest.Builder{Run: child})
	}
	return len(names)
}

func (c *Cluster) cancelTasks(names []string) {
	for _, name := range names {
		if task := c.Run(name); task != nil && !task.Finished() {
			c.Store(c.Copy(name).Spec(run.TaskRunCancelled).Run)
			c.Fail(name)
		}
	}
}

// Fail ends a run.
func (c *Cluster) Fail(name string) {
	c.Store(c.Copy(name).With(func(r *run.Run) { r.Completed, r.Outcome = c.Now(), run.Failed }).Run)
}
