package definition

import "github.com/tekton-usher/usher/internal/run"

// State says how far a run's definition is known.
type State uint8

const (
	// Loading means that the definition has yet to be fetched or read.
	Loading State = iota
	// Known means that it is at hand.
	Known
	// Failed means that it does not exist, or that usher could not fetch or read it.
	Failed
)

// Result is what is known of the definition that one run refers to. It says nothing about a run for which IsNeeded is false.
type Result struct {
	State State
	// Definition is nil unless the state is Known.
	Definition *Definition
	// Revision is the definition's. It is also set while a large definition is being read again.
	Revision string
}

// Found is the result of a search that is over: Failed if d is nil, and otherwise Known.
func Found(d *Definition) Result {
	if d == nil {
		return Result{State: Failed}
	}
	return Result{State: Known, Definition: d, Revision: d.Revision}
}

// OnArrival is what admission knows, given the run's local definition or nil. Nothing can be fetched before the run is stored.
func OnArrival(r *run.Run, local *Definition) Result {
	if IsRemote(r) {
		return Result{State: Loading}
	}
	return Found(local)
}

// IsNeeded reports whether the run refers to a definition whose labels, annotations and defaults Tekton has yet to give it.
func IsNeeded(r *run.Run) bool { return r.Ref != nil && !r.Resolved }

// IsRemote reports whether the run needs a definition that has to be fetched.
func IsRemote(r *run.Run) bool { return IsNeeded(r) && r.Ref.Resolver+r.Ref.Bundle != "" }

// LocalName is that of the definition in the run's namespace which the run needs, or empty.
func LocalName(r *run.Run) string {
	if !IsNeeded(r) || IsRemote(r) {
		return ""
	}
	return r.Ref.Name
}
