package charts_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/charts/charttest"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// The match conditions repeat in CEL when the Go rules have something to say. These tests send the same updates through both.

// version is one state of a PipelineRun, in both forms.
type version struct {
	*run.Revision

	object *structpb.Struct
	json   string
}

func newVersion(t *testing.T, status run.Status, labels, annotations, observed string) version {
	t.Helper()
	v := version{Revision: new(run.Revision), object: new(structpb.Struct)}
	v.json = fmt.Sprintf(`{"kind":"PipelineRun","metadata":{"uid":"a","labels":{%s},"annotations":{%s}},"spec":{"status":%q},"status":{%s}}`,
		labels, annotations, status, observed)
	Must(t, json.Unmarshal([]byte(v.json), v.object))
	var err error
	v.Run, err = run.Read([]byte(v.json))
	Must(t, err)
	return v
}

var bypassCheck = regexp.MustCompile(`authorizer\..*allowed\(\)`)

// condition returns whether a hook is called for an update by a user who lacks the verb bypass.
func condition(t *testing.T, hook string) func(old, updated version) bool {
	t.Helper()
	dynamic := func(name string) cel.EnvOption { return cel.Variable(name, cel.DynType) }
	env, err := cel.NewEnv(cel.OptionalTypes(), dynamic("object"), dynamic("oldObject"), dynamic("request"))
	Must(t, err)
	ast, issues := env.Compile(bypassCheck.ReplaceAllString(charttest.Hooks(t, "logLevel=info")[hook].MatchConditions[0].Expression, "false"))
	Must(t, issues.Err())
	program, err := env.Program(ast)
	Must(t, err)
	request := new(structpb.Struct)
	Must(t, json.Unmarshal([]byte(`{"operation":"UPDATE","userInfo":{"username":"user"}}`), request))
	return func(old, updated version) bool {
		result, _, err := program.Eval(map[string]any{"oldObject": old.object, "object": updated.object, "request": request})
		Must(t, err)
		return result == types.True
	}
}

func pair(key, value string) string { return fmt.Sprintf("%q:%q", key, value) }

// updates yields each change of spec.status and of usher's labels, for runs that have and have not started.
func updates(t *testing.T) func(yield func(old, updated version) bool) {
	t.Helper()
	group := pair(v1alpha1.LabelGroupPrefix+"lock", "hash")
	return func(yield func(old, updated version) bool) {
		for _, observed := range []string{"", pair("startTime", "2026-01-01T00:00:00Z")} {
			var versions []version
			for _, labels := range []string{
				"", group, group + "," + pair(v1alpha1.LabelHeld, "true"), group + "," + pair(v1alpha1.LabelReleased, "true"),
			} {
				for _, status := range []run.Status{
					run.StatusNone, run.PipelineRunPending, run.Cancelled, run.CancelledRunFinally, run.StoppedRunFinally,
				} {
					// Tekton refuses to make a started run Pending.
					if observed == "" || !status.Pending() {
						versions = append(versions, newVersion(t, status, labels, "", observed))
					}
				}
			}
			for _, old := range versions {
				for _, updated := range versions {
					yield(old, updated)
				}
			}
		}
	}
}

func TestMatchConditionsAgreeWithTheGoRules(t *testing.T) {
	for hook, tc := range map[string]struct {
		acts func(old, updated version) bool
		// mayBeIdle lets the hook be called where Go then does nothing.
		mayBeIdle bool
	}{
		"arrival.pipelineruns": {acts: func(old, updated version) bool { return concurrency.StartsUserPending(old.Run, updated.Run) }},
		"stamps.pipelineruns": {
			acts:      func(old, updated version) bool { return concurrency.ValidateUpdate(old.Run, updated.Run) != "" },
			mayBeIdle: true,
		},
		"update.pipelineruns": {
			acts: func(old, updated version) bool {
				hardens := !concurrency.HardenCancel(old.Run, updated.Run, "user").IsZero()
				restores := !concurrency.KeepStamps(old.Run, updated.Revision, false).IsZero()
				keepsCancel := !concurrency.KeepCancel(old.Run, updated.Run).IsZero()
				return (hardens || restores || keepsCancel) && !concurrency.StartsUserPending(old.Run, updated.Run)
			},
			mayBeIdle: true,
		},
	} {
		isCalled, acted := condition(t, hook), 0
		for old, updated := range updates(t) {
			called, acts := isCalled(old, updated), tc.acts(old, updated)
			mayDiffer := called && tc.mayBeIdle && old.json != updated.json
			if called != acts && !mayDiffer {
				t.Errorf("%s is called: %t, and acts: %t\nfrom %s\nto   %s", hook, called, acts, old.json, updated.json)
			}
			if acts {
				acted++
			}
		}
		if acted == 0 {
			t.Errorf("no update in the table concerns %s", hook)
		}
	}
}

func TestMatchConditionsKnowEveryStamp(t *testing.T) {
	isCalled, plain := condition(t, "stamps.pipelineruns"), newVersion(t, run.StatusNone, "", "", "")
	// Every key that the API declares, so that a new stamp cannot be left out of the chart.
	keys := regexp.MustCompile(`= "([a-z.-]+/[a-zA-Z-]*)"`).FindAllStringSubmatch(read(t, "../api/v1alpha1/keys.go"), -1)
	for _, match := range keys {
		key := regexp.MustCompile(`/$`).ReplaceAllString(match[1], "/name")
		asLabel := isCalled(plain, newVersion(t, run.StatusNone, pair(key, "x"), "", ""))
		asAnnotation := isCalled(plain, newVersion(t, run.StatusNone, "", pair(key, "x"), ""))
		if asLabel != run.IsStampLabel(key) || asAnnotation != run.IsStampAnnotation(key) {
			t.Errorf("the chart takes %s for a stamp as a label: %t, and as an annotation: %t", key, asLabel, asAnnotation)
		}
	}
	if len(keys) == 0 {
		t.Error("no key was found")
	}
}
