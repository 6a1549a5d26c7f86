package validators_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/waiting"
	"github.com/tekton-usher/usher/validators"
)

type environment struct {
	gates     bool
	namespace cluster.Namespace
	version   string
	err       error
}

func (e environment) Namespace(context.Context, string) (*cluster.Namespace, error) {
	return &e.namespace, e.err
}

func (e environment) Tekton() tekton.Settings {
	return tekton.ReadSettings(Pairs("version="+e.version), nil)
}

// wantAnswer takes the start of the answer, and a part of its text.
func wantAnswer[T any](t *testing.T, step admission.Step[T], request admission.Request[T], want string) {
	t.Helper()
	got := "allowed"
	switch result, err := step(t.Context(), &request); {
	case err != nil:
		got = "error: " + err.Error()
	case result.Denial != nil:
		got = fmt.Sprintf("%d: %s", result.Denial.Code, result.Denial.Message)
	case len(result.Warnings) > 0:
		got = "warning: " + strings.Join(result.Warnings, "; ")
	}
	if start, part, _ := strings.Cut(want, ": "); !strings.HasPrefix(got, start) || !strings.Contains(got, part) {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestControl(t *testing.T) {
	strict := cluster.Namespace{Labels: Pairs(v1alpha1.LabelStrict + "=true")}
	for name, tc := range map[string]struct {
		env                 environment
		control, spec, want string
	}{
		"a lock in a strict namespace":    {environment{namespace: strict}, "c", "strategy: Queue", "allowed"},
		"a lock in an ordinary namespace": {environment{gates: true}, "c", "strategy: Queue", "allowed"},
		"a lock without the gate":         {environment{}, "c", "strategy: Queue", "warning: is not strict"},
		"a task limit, which no gate holds": {
			environment{gates: true, version: "v1.16.0"}, "c", "strategy: Queue, runKind: TaskRun", "warning: is not strict",
		},
		"a second mistake is named too": {environment{}, "c", "strategy: Cancle, limit: 0", "422: spec.limit"},
		"TaskRuns on a Tekton that holds none": {
			environment{namespace: strict, version: "v1.9.0"}, "c", "strategy: Queue, runKind: TaskRun", "warning: v1.11",
		},
		"a namespace that cannot be read":      {environment{err: errors.New("timeout")}, "c", "strategy: Queue", "error: timeout"},
		"a cluster control reads no namespace": {environment{err: errors.New("timeout")}, "cluster", "strategy: Queue", "allowed"},
	} {
		t.Run(name, func(t *testing.T) {
			object := &validators.ControlObject{Resource: *concurrencytest.Resource(tc.control, tc.spec)}
			wantAnswer(t, validators.Control(tc.env, tc.env.gates), admission.Request[validators.ControlObject]{Object: object}, tc.want)
		})
	}
}

func TestCleanup(t *testing.T) {
	misspelt := cluster.Namespace{Settings: Pairs(v1alpha1.AnnotationCleanup + "=Sometimes")}
	for name, tc := range map[string]struct {
		env           environment
		enforce       bool
		cleanup, want string
	}{
		"a known policy":                            {enforce: true, cleanup: "OnSuccess", want: "allowed"},
		"a misspelt policy is refused":              {enforce: true, cleanup: "Sometimes", want: "422: must be OnCompletion"},
		"in Audit it only warns":                    {cleanup: "Sometimes", want: "warning: must be OnCompletion"},
		"a namespace's mistake never refuses a run": {env: environment{namespace: misspelt}, enforce: true, want: "warning: Sometimes"},
	} {
		t.Run(name, func(t *testing.T) {
			r := PipelineRun("a").Template("data")
			if tc.cleanup != "" {
				r.Annotate(v1alpha1.AnnotationCleanup + "=" + tc.cleanup)
			}
			step := validators.Cleanup(tc.env, volumes.Policy{Cleanup: volumes.AsTekton}, tc.enforce)
			wantAnswer(t, step, admission.Request[run.Run]{Object: r.Run}, tc.want)
		})
	}
}

func TestStamps(t *testing.T) {
	held := func() Builder { return PipelineRun("a").HeldAt(1) }
	for name, tc := range map[string]struct {
		updated Builder
		want    string
	}{
		"a label of the user's own": {held().Label("mine=yes"), "allowed"},
		"a cancel":                  {held().Spec(run.Cancelled), "allowed"},
		"a start":                   {held().Spec(run.StatusNone), "403: usher release"},
		"an earlier arrival":        {held().ArrivedAt(0), "403: " + v1alpha1.AnnotationArrived},
	} {
		t.Run(name, func(t *testing.T) {
			wantAnswer(t, validators.Stamps, admission.Request[run.Run]{OldObject: held().Run, Object: tc.updated.Run}, tc.want)
		})
	}
}

func TestEdit(t *testing.T) {
	const pool = "strategy: Queue, capacity: {memory: 1}"
	status := v1alpha1.ControlStatus{Waiting: 7, Resources: []v1alpha1.ResourceStatus{{Name: "memory"}}}
	for name, tc := range map[string]struct {
		edited string
		effect waiting.EditEffect
		err    error
		want   string
	}{
		"an edit without an effect":     {edited: pool + ", limit: 5", want: "allowed"},
		"only the message":              {edited: pool + ", message: hello", err: concurrencyapi.ErrNoPreview, want: "allowed"},
		"cancels are counted":           {edited: pool + ", limit: 5", effect: waiting.EditEffect{Cancels: 2}, want: "warning: cancels 2 runs"},
		"a count that takes too long":   {edited: pool + ", limit: 5", err: concurrencyapi.ErrNoPreview, want: "warning: up to 7 waiting runs"},
		"a resource that loses its cap": {edited: "strategy: Queue, capacity: {memroy: 1}", want: "warning: no longer has memory"},
	} {
		t.Run(name, func(t *testing.T) {
			old := &validators.ControlObject{Resource: *concurrencytest.Resource("c", pool)}
			old.Status = status
			preview := func(context.Context, *concurrency.Control, *concurrency.Control) (waiting.EditEffect, error) {
				return tc.effect, tc.err
			}
			edited := &validators.ControlObject{Resource: *concurrencytest.Resource("c", tc.edited)}
			wantAnswer(t, validators.Edit(preview), admission.Request[validators.ControlObject]{OldObject: old, Object: edited}, tc.want)
		})
	}
}
