package plan

import (
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// maxShards is Tekton's default limit on a matrix.
const maxShards = 256

// Expected is a task that may join a group.
type Expected struct {
	Path string
	// Membership has no Values for a child pipeline that may have any task.
	concurrency.Membership
	// IsCertain is false if the selector or the group depends on what is not known yet. Any Missing value may then be there after all.
	IsCertain bool
	// Priority is set by Summarize.
	Priority int64
}

// MayJoin reports whether the task may turn out to be in that group.
func (e Expected) MayJoin(group concurrency.Membership) bool {
	switch {
	case e.Control.ID != group.Control.ID:
		return false
	case e.IsCertain:
		return e.Hash == group.Hash
	case e.Values == nil || group.Values == nil:
		return true
	}
	return slices.EqualFunc(e.Values, group.Values, func(own, other concurrency.Value) bool { return own.Missing || own == other })
}

// Expect lists the tasks that may join a group under a control for TaskRuns. A matrix is there once for each of its groups.
func (p *Plan) Expect(c *concurrency.Control) (expected []Expected) {
	for _, task := range p.Tasks {
		switch {
		case task.IsOpaque:
			expected = append(expected, Expected{Path: task.Path, Membership: concurrency.Membership{Control: c}})
		case task.Run.Kind == run.TaskRun:
			for _, shard := range task.shardsFor(c) {
				if membership, isCertain, mayJoin := c.Expect(shard, task.Facts); mayJoin {
					expected = append(expected, Expected{Path: task.Path, Membership: membership, IsCertain: isCertain})
				}
			}
		}
	}
	return expected
}

// shardsFor fans the task out over those of its matrix's parameters that the control groups by.
func (t Task) shardsFor(c *concurrency.Control) []*run.Run {
	shards := []*run.Run{t.Run}
	for _, key := range c.Keys() {
		values := t.matrix[key.Name]
		if key.Source != concurrency.FromParam || len(values) == 0 || len(shards)*len(values) > maxShards {
			continue
		}
		var fanned []*run.Run
		for _, shard := range shards {
			for _, value := range values {
				one := *shard
				one.Params = append(run.Params{{Name: key.Name, Value: run.Value{Text: value}}}, shard.Params...) // The first of a name counts.
				fanned = append(fanned, &one)
			}
		}
		shards = fanned
	}
	return shards
}

// Summary is the little of a plan that is kept for as long as its run lasts. It is never changed.
type Summary struct {
	Expected []Expected
	Order    Order
}

// Evaluate is Control.Evaluate, wherever its caller has that done.
type Evaluate func(*concurrency.Control, *run.Run, concurrency.Facts) concurrency.Demand

// Summarize lists the tasks that may join a group under any of the controls. Where the run keeps its turn by a priority,
// that is the one of its first such task.
func (p *Plan) Summarize(controls []*concurrency.Control, evaluate Evaluate) *Summary {
	summary := &Summary{}
	for _, c := range controls {
		expected := p.Expect(c)
		first := slices.IndexFunc(expected, func(e Expected) bool { return e.IsCertain })
		if first >= 0 && c.KeepsTurns() && c.Order == v1alpha1.OrderPriority {
			task := p.Tasks[slices.IndexFunc(p.Tasks, func(t Task) bool { return t.Path == expected[first].Path })]
			priority := evaluate(c, task.Run, task.Facts).Priority
			for i := range expected {
				expected[i].Priority = priority
			}
		}
		summary.Expected = append(summary.Expected, expected...)
	}
	if len(summary.Expected) > 0 {
		summary.Order = p.Order
	}
	return summary
}
