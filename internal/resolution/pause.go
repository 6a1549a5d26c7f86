package resolution

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
)

// A resolver whose fetch times out starts it again at once, for as long as the request is unfinished, and any write makes it fetch.
// Only parameters that it turns down stop that. So a paused request has its own renamed, and one more: an invalid cache mode,
// which a newer resolver turns down without a request to the API server.
const (
	pausedPrefix = "paused-by-usher."
	cacheParam   = "cache"
	pausedValue  = `"paused-by-usher"`
)

// unpaused returns the spec as Tekton wrote it.
func (s spec) unpaused() (_ spec, wasPaused bool) {
	last := len(s.Params) - 1
	if last < 0 || s.Params[last].Name != cacheParam || string(s.Params[last].Value) != pausedValue {
		return s, false
	}
	s.Params = slices.Clone(s.Params[:last])
	for i := range s.Params {
		s.Params[i].Name = strings.TrimPrefix(s.Params[i].Name, pausedPrefix)
	}
	return s, true
}

// canPause is false for another's resolver, which might fetch some default if it gets no parameters.
func (r *Request) canPause() bool { return IsBuiltIn(r.Resolver()) && len(r.ParamNames) > 0 }

// Edit is what the controller keeps in a request's metadata and spec.
type Edit struct {
	Paused    bool
	Precedent Precedent
	// AttemptAt, if set, starts the next attempt.
	AttemptAt time.Time
}

// Patch applies the edit to a request that has not changed.
func (e Edit) Patch(r *Request) []patch.Op {
	ops := []patch.Op{patch.IfUnchanged(r.ResourceVersion)}
	if r.Annotations == nil {
		ops = append(ops, patch.AddJSON(run.AnnotationsPath, patch.EmptyObject))
	}
	annotate := func(key, value string) { ops = append(ops, patch.Add(patch.Member(run.AnnotationsPath, key), value)) }
	if e.Precedent != NoPrecedent {
		annotate(v1alpha1.AnnotationKnown, string(e.Precedent))
	}
	if !e.AttemptAt.IsZero() {
		annotate(v1alpha1.AnnotationAttempt, strconv.Itoa(r.Attempt()+1))
		annotate(v1alpha1.AnnotationAttemptTime, e.AttemptAt.UTC().Format(time.RFC3339Nano))
	}
	if e.Paused == r.Paused {
		return ops
	}
	paramPath := func(i int) string { return "/spec/params/" + strconv.Itoa(i) }
	prefix, marker := "", patch.Remove(paramPath(len(r.ParamNames)))
	if e.Paused {
		prefix, marker = pausedPrefix, patch.AddJSON("/spec/params/-", []byte(`{"name":"`+cacheParam+`","value":`+pausedValue+`}`))
	}
	for i, name := range r.ParamNames {
		ops = append(ops, patch.Add(paramPath(i)+"/name", prefix+name))
	}
	return append(ops, marker)
}
