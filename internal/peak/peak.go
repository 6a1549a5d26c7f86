// Package peak works out the most that a run's pods can ask for at once. Read makes a run's Outline, and Outline.Size is the pure function.
package peak

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/units"
)

// Assistant is what Tekton gives an affinity assistant, as its requests and its limits.
var Assistant = Amounts{CPU: 50 * units.One / 1000, Memory: 100 * units.One << 20, Pods: units.One}

// Outline is a run's tasks, with their order and their pods. It is never changed.
type Outline struct {
	Tasks      []Task
	Assistants int
	// Doubts say what cannot be known before the start, and so counts once or not at all.
	Doubts []string
	// Unfetched counts the remote Tasks that are not at hand, and Loading those of them that may still come.
	Unfetched, Loading int
}

// Task is one of a pipeline's, or all of a TaskRun.
type Task struct {
	Name      string
	After     []string
	IsFinally bool
	// Pod is that of each of its Copies, of which a matrix has several. A child pipeline has an Outline instead.
	Pod    Resources
	Child  *Outline
	Copies int

	// Labels are those that the task adds to its run's. Params leaves out any that is not known.
	Labels map[string]string
	Params run.Params
}

// Of returns the outline of one of the runs that Tekton makes for a task. It is nil if o is.
func (o *Outline) Of(name string) *Outline {
	if o == nil {
		return nil
	}
	for _, task := range o.Tasks {
		if task.Copies = 1; task.Name == name {
			return cmp.Or(task.Child, &Outline{Tasks: []Task{task}})
		}
	}
	return nil
}

// Size is what a run can ask for.
type Size struct {
	// Peak is the most of each resource at once, and Tasks has the tasks that make it.
	Peak  Amounts
	Tasks map[string][]string
	// Floor is what the run needs if its tasks take turns: its assistants and its LargestPod.
	Floor Amounts
	// LargestPod has the most of each resource that any one pod has.
	LargestPod Resources
}

// Size leaves out the tasks that are done.
func (o *Outline) Size(done sets.Set[string]) Size {
	size := Size{Peak: Amounts{CPU: 0, Memory: 0, Pods: 0}, Tasks: map[string][]string{}}
	var oneAtATime Amounts
	each, names := make([]Amounts, len(o.Tasks)), sets.New[string]()
	for i, task := range o.Tasks {
		if done.Has(task.Name) {
			continue
		}
		own := Size{Peak: task.Pod.Requests, Floor: task.Pod.Requests, LargestPod: task.Pod}
		if task.Child != nil {
			own = task.Child.Size(nil)
		}
		each[i], oneAtATime, size.LargestPod = times(own.Peak, task.Copies), oneAtATime.atLeast(own.Floor),
			size.LargestPod.atLeast(own.LargestPod)
		names.Insert(slices.Collect(maps.Keys(own.Peak))...)
	}
	after := o.order()
	for name := range names {
		size.Peak[name], size.Tasks[name] = o.heaviest(name, each, after)
	}
	assistants := times(Assistant, o.Assistants)
	size.Peak, size.Floor = size.Peak.plus(assistants), oneAtATime.plus(assistants).over(Amounts{CPU: 0, Memory: 0, Pods: 0})
	return size
}

// order has, for each task, the indexes of those that it waits for. A finally task waits for all others, which heaviest sees to.
func (o *Outline) order() [][]int {
	indexes := make(map[string]int, len(o.Tasks))
	for i, task := range o.Tasks {
		indexes[task.Name] = i
	}
	after := make([][]int, len(o.Tasks))
	for i, task := range o.Tasks {
		for _, name := range task.After {
			if earlier, exists := indexes[name]; exists && !task.IsFinally {
				after[i] = append(after[i], earlier)
			}
		}
	}
	return after
}

func (o *Outline) heaviest(resource string, each []Amounts, after [][]int) (most units.Amount, names []string) {
	weights, finally := make([]units.Amount, len(o.Tasks)), []int(nil)
	for i, task := range o.Tasks {
		if !task.IsFinally {
			weights[i] = each[i][resource]
		} else if each[i][resource] > 0 {
			finally = append(finally, i)
		}
	}
	for _, tasks := range [][]int{heaviestSideBySide(weights, after), finally} {
		sum, own := units.Amount(0), []string(nil)
		for _, i := range tasks {
			sum, own = sum.Plus(each[i][resource]), append(own, o.Tasks[i].Name)
		}
		if sum > most {
			most, names = sum, own
		}
	}
	return most, names
}

func times(amounts Amounts, n int) Amounts {
	product := make(Amounts, len(amounts))
	for name, amount := range amounts {
		product[name] = amount.Times(n)
	}
	return product
}
