package plan

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/definition"
)

// Order has, by path, what each task waits for in its own pipeline.
type Order map[string]waits

type waits struct {
	after []string
	// isFinally is true of a task that waits for all that are not.
	isFinally bool
}

func (o Order) add(prefix string, tasks []definition.Task) {
	for _, task := range tasks {
		own := waits{isFinally: task.IsFinally}
		for _, name := range task.After() {
			own.after = append(own.after, prefix+name)
		}
		o[prefix+task.Name] = own
	}
}

// Outlasts reports whether the task at one path cannot end before the task at the other has.
// A child pipeline and its own tasks outlast each other: they cannot start without it, and it cannot end without them.
func (o Order) Outlasts(path, other string) bool {
	// The two are compared in the pipeline in which their paths part.
	names, otherNames := strings.Split(path, "/"), strings.Split(other, "/")
	for i := range min(len(names), len(otherNames)) {
		if names[i] != otherNames[i] {
			later, earlier := strings.Join(names[:i+1], "/"), strings.Join(otherNames[:i+1], "/")
			return o[later].isFinally && !o[earlier].isFinally || o.leadsTo(later, earlier, sets.New[string]())
		}
	}
	return true
}

func (o Order) leadsTo(from, to string, seen sets.Set[string]) bool {
	for _, next := range o[from].after {
		if next == to || !seen.Has(next) && o.leadsTo(next, to, seen.Insert(next)) {
			return true
		}
	}
	return false
}
