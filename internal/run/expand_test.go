package run_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tektoncd/pipeline/pkg/substitution"
	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/run/runtest"
)

func TestMain(m *testing.M) { runtest.SeededMain(m, 1000, 30) }

var params = run.Params{
	{Name: "s", Value: run.Value{Text: "$(params.a.b)"}},
	{Name: "a.b", Value: run.Value{Text: "dotted"}},
	{Name: "list", Value: run.Value{Text: `["x","y"]`, Structured: true}},
	{Name: "o", Value: run.Value{Text: `{"k":"v"}`, Structured: true}},
}

// tektonsReplacements is the table that Tekton's reconciler builds from params.
func tektonsReplacements() map[string]string {
	table := map[string]string{"params.o.k": "v"}
	for _, pattern := range []string{"params.%s", "params[%q]", "params['%s']"} {
		table[fmt.Sprintf(pattern, "s")], table[fmt.Sprintf(pattern, "a.b")] = "$(params.a.b)", "dotted"
		table[fmt.Sprintf(pattern+"[0]", "list")], table[fmt.Sprintf(pattern+"[1]", "list")] = "x", "y"
	}
	return table
}

func checkExpansion(t interface{ Fatalf(string, ...any) }, s string) {
	want, expander := substitution.ApplyReplacements(s, tektonsReplacements()), params.Expander()
	if got := expander.Expand(s); got != want && expander.Err() == nil {
		t.Fatalf("%q expands to %q; Tekton makes it %q", s, got, want)
	}
	if got := substitution.ApplyReplacements(s, params.Expander().Variables(s).Strings); got != want {
		t.Fatalf("with the variables of %q, Tekton makes it %q and not %q", s, got, want)
	}
}

func TestExpansionIsTektons(t *testing.T) {
	starts := rapid.SampledFrom([]string{"$(params", "$(params", "$(", "$", "x"})
	names := rapid.SampledFrom([]string{
		".s", ".a.b", ".list", ".o", ".o.k", ".o.", `["s"]`, `['list']`, `["a.b"]`, `["o"].k`, `['o.k']`, ".nothing", "",
	})
	ends := rapid.SampledFrom([]string{")", ")", "[0])", "[1])", "[01])", "[2])", "[*])", "))", ""})
	rapid.Check(t, func(t *rapid.T) {
		var s string
		for range rapid.IntRange(1, 4).Draw(t, "references") {
			s += starts.Draw(t, "start") + names.Draw(t, "name") + ends.Draw(t, "end")
		}
		checkExpansion(t, s)
	})
}

func FuzzExpand(f *testing.F) {
	f.Add(`a-$(params.s)-$(params['list'][1])$(params.o.k)$(params["a.b"])`)
	f.Fuzz(func(t *testing.T, s string) { checkExpansion(t, s) })
}

func TestRunPastALimitIsReadAndSaysWhich(t *testing.T) {
	quoted := func(s string) string {
		encoded, _ := json.Marshal(s)
		return string(encoded)
	}
	long := `"params":[{"name":"p","value":` + quoted(strings.Repeat("x", 100<<10)) +
		`},{"name":"list","value":[` + quoted(strings.Repeat("x", 100<<10)) + `]}]`
	claim := func(name string) string {
		return `,"workspaces":[{"name":"w","persistentVolumeClaim":{"claimName":` + quoted(name) + `}}]`
	}
	empty := func(n int) string { return "[" + strings.Repeat("{},", n-1) + "{}]" }
	for name, tc := range map[string]struct{ spec, want string }{
		"a long value, used twice":      {long + claim("$(params.p)$(params.p)"), ""},
		"a long value, used many times": {long + claim(strings.Repeat("$(params.p)", 3000)), run.ErrExpansion.Error()},
		"a long array in a resolver's parameter": {
			long + `,"pipelineRef":{"resolver":"git","params":[{"name":"a","value":["$(params.list[*])","$(params.list[*])","$(params.list[*])"]}]}`,
			run.ErrExpansion.Error(),
		},
		"as many parameters as the limit": {`"params":` + empty(run.MaxListLength), ""},
		"one more": {
			`"params":` + empty(run.MaxListLength+1), "there are 10001 entries in spec.params, and the limit is 10000",
		},
		"too many workspaces": {
			`"workspaces":` + empty(20_000), "there are 20000 entries in spec.workspaces, and the limit is 10000",
		},
	} {
		r, err := run.Read([]byte(`{"kind":"PipelineRun","spec":{` + tc.spec + `}}`))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := fmt.Sprint(r.Excess); r.Excess == nil && tc.want != "" || r.Excess != nil && got != tc.want {
			t.Errorf("%s: the excess is %s; want %q", name, got, tc.want)
		}
		if len(r.Params) > run.MaxListLength || len(r.Workspaces) > 0 && len(r.Workspaces[0].Claim) > run.MaxExpansion {
			t.Errorf("%s: more was kept than the limit", name)
		}
	}
}

func TestClaimInALongArraySurvivesCompaction(t *testing.T) {
	r, err := run.Read([]byte(`{"spec":{"params":[{"name":"l","value":["data","` + strings.Repeat("x", 1000) + `"]}],` +
		`"workspaces":[{"persistentVolumeClaim":{"claimName":"$(params.l[0])"}}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	if r.Compact(); r.Workspaces[0].Claim != "data" {
		t.Errorf("the claim is %.80q", r.Workspaces[0].Claim)
	}
}
