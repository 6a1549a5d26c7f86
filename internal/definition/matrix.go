package definition

import (
	"slices"

	"github.com/tekton-usher/usher/internal/run"
)

// maxShards is far above any limit that Tekton is given.
const maxShards = 1 << 16

// Shards counts the runs that Tekton makes for the task. A parameter of its matrix that is not known counts as one value.
func (t Task) Shards(params *run.Expander) (shards int, isKnown bool) {
	if len(t.Matrix.Params) == 0 {
		return max(len(t.Matrix.Include), 1), true
	}
	shards, isKnown = 1, true
	values := map[string][]string{}
	for _, param := range t.Matrix.Params {
		items, isArray := params.ExpandValue(param.Value).Items()
		if !isArray || slices.ContainsFunc(items, run.IsWholeArray) {
			isKnown = false
		}
		if isArray {
			values[param.Name], shards = items, min(shards*len(items), maxShards)
		}
	}
	// An include that fits no combination is one more.
	for _, include := range t.Matrix.Include {
		if slices.ContainsFunc(include.Params, func(p run.Param) bool {
			return values[p.Name] != nil && !slices.Contains(values[p.Name], params.Expand(p.Value.Text))
		}) {
			shards++
		}
	}
	return shards, isKnown
}

// KnownParams are those that the task passes, without any that depend on results. One of a matrix has all of its values.
func (t Task) KnownParams(params *run.Expander) (known run.Params) {
	for _, param := range slices.Concat(t.Params, t.Matrix.Params) {
		if param.Value = params.ExpandValue(param.Value); !HasReference(param.Value.Text) {
			known = append(known, param)
		}
	}
	return known
}
