package definition_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

// cluster has at most one request. Its informer shows that one only if isWatched.
type cluster struct {
	stored    *resolution.Request
	isWatched bool
	creates   int
	createErr error
}

func (*cluster) CachedDefinition(*run.Run) *definition.Definition { return nil }

func (c *cluster) Request(_, name string) *resolution.Request {
	if !c.isWatched || name == "" {
		return nil
	}
	return c.stored
}

func (*cluster) LocalDefinition(context.Context, *run.Run) (*definition.Definition, error) {
	return nil, errors.ErrUnsupported
}

func (c *cluster) RequestDefinition(context.Context, *run.Run) (string, error) {
	if c.creates++; c.stored == nil && c.createErr == nil {
		c.stored = &resolution.Request{}
	}
	return "request", c.createErr
}

func (c *cluster) GetRequest(context.Context, string, string) (*resolution.Request, error) {
	return c.stored, nil
}

func answer(status, file string) *resolution.Request {
	return &resolution.Request{Condition: run.Condition{Status: status}, Data: fetched(file)}
}

func TestLoaderFetches(t *testing.T) {
	large := "metadata: {name: a}\nspec: {params: [" + strings.Repeat("{name: p, default: "+strings.Repeat("x", 1000)+"},", 40) + "]}"
	for name, tc := range map[string]struct {
		cluster cluster
		// answer replaces the request after the first step.
		answer  *resolution.Request
		want    definition.State
		creates int
	}{
		"a request that succeeds":            {cluster{isWatched: true}, answer("True", "metadata: {name: a}"), definition.Known, 1},
		"one that the informer never shows":  {cluster{}, answer("True", "metadata: {name: a}"), definition.Known, 1},
		"a large definition":                 {cluster{isWatched: true}, answer("True", large), definition.Known, 1},
		"a request that fails":               {cluster{isWatched: true}, answer("False", ""), definition.Failed, 1},
		"a file that is no Pipeline":         {cluster{isWatched: true}, answer("True", "<html>"), definition.Failed, 1},
		"a request that is still out":        {cluster{isWatched: true}, answer("Unknown", ""), definition.Loading, 1},
		"one that is deleted is made again":  {cluster{isWatched: true}, nil, definition.Loading, 2},
		"one that is refused":                {cluster{createErr: definition.ErrUnfetchable}, nil, definition.Failed, 1},
		"an API server that does not answer": {cluster{createErr: context.DeadlineExceeded}, nil, definition.Loading, 4},
	} {
		t.Run(name, func(t *testing.T) {
			c, r := &tc.cluster, PipelineRun("a").With(func(r *run.Run) { r.Ref = &run.Ref{Resolver: "git"} }).Run
			loader := definition.NewLoader(c, c)
			for step := range 4 {
				if loader.Get(r).State != definition.Loading {
					break
				}
				now := At(0).Add(time.Duration(step) * time.Minute)
				if isDue, _ := loader.Begin(r, now); isDue {
					_ = loader.Load(t.Context(), r) // The state tells.
				}
				if isDueAgain, _ := loader.Begin(r, now); isDueAgain {
					t.Fatal("a step is due again at once")
				}
				if step == 0 {
					c.stored = tc.answer
				}
			}
			if got := loader.Get(r); got.State != tc.want || c.creates != tc.creates || got.State == definition.Known && got.Definition.IsStub() {
				t.Errorf("got %+v after %d creates", got, c.creates)
			}
			if loader.Forget(r.UID); loader.Get(r).State != definition.Loading {
				t.Error("the run is still remembered")
			}
		})
	}
}
