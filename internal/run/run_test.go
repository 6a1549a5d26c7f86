package run_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

// readYAML takes the insides of a PipelineRun's metadata, spec and status.
func readYAML(t *testing.T, metadata, spec, status string) (*run.Run, []byte) {
	t.Helper()
	manifest, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{kind: PipelineRun, metadata: {%s}, spec: {%s}, status: {%s}}", metadata, spec, status))
	if err != nil {
		t.Fatal(err)
	}
	r, err := run.Read(manifest)
	if err != nil {
		t.Fatal(err)
	}
	return r, manifest
}

const (
	holdLabel = "labels: {tekton.dev/ok-to-start: 'true'}"
	pending   = "status: PipelineRunPending"
)

func TestWhoseTurnItIs(t *testing.T) {
	const request = ", annotations: {usher.tekton.dev/cancel-requested-by: user}"
	for name, tc := range map[string]struct{ metadata, spec, status, want string }{
		"Pending with the hold label":   {holdLabel, pending, "", "held"},
		"Pending without it":            {"", pending, "", "pending for its creator"},
		"a user has asked to cancel it": {holdLabel + request, pending, "", "cancelling"},
		"it is marked as cancelled": {
			holdLabel, pending, "conditions: [{type: Admitted, status: 'False', reason: Cancelled}]", "cancelling",
		},
		"it has the label, and was started": {holdLabel, "", "", ""},
		"its outcome is the second condition": {
			holdLabel, "status: Cancelled", "conditions: [{type: Admitted, status: 'False'}, {type: Succeeded, status: 'False'}]", "finished",
		},
	} {
		r, _ := readYAML(t, tc.metadata, tc.spec, tc.status)
		states := map[string]bool{
			"held": r.Held(), "pending for its creator": r.UserPending(), "cancelling": r.Cancelling(), "finished": r.Finished(),
		}
		for state, holds := range states {
			if holds != (state == tc.want) {
				t.Errorf("%s: %s is %t", name, state, holds)
			}
		}
	}
}

func TestStampThatCannotBeTheRunsOwnGivesWayToItsCreation(t *testing.T) {
	for stamp, want := range map[string]float64{
		run.ArrivalStamp(At(999.5)): 999.5, run.ArrivalStamp(At(0)): 1000, run.ArrivalStamp(At(5000)): 1000, "yesterday": 1000,
	} {
		r := PipelineRun("a").StartedAt(1000).Annotate("usher.tekton.dev/arrived=" + stamp)
		if got := r.Arrived(); !got.Equal(At(want)) {
			t.Errorf("with the stamp %s it arrived at %s; want %s", stamp, got, At(want))
		}
	}
}

func TestConditionalPatchAppliesOnlyToTheRunAsItWasSeen(t *testing.T) {
	const seen = "uid: a, annotations: {note: x}, " + holdLabel
	var change run.Change
	change.SetStatus(run.StatusNone)
	change.SetLabel("example.com/a~b", "yes")
	r, _ := readYAML(t, seen, pending, "")
	ops, err := jsonpatch.DecodePatch(patch.Encode(change.Conditional(r)))
	if err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		metadata, spec string
		applies        bool
	}{
		"only its status has changed":  {seen, pending, true},
		"it was created again":         {strings.Replace(seen, "uid: a", "uid: b", 1), pending, false},
		"it was cancelled":             {seen, "status: Cancelled", false},
		"its cancel was asked for":     {strings.Replace(seen, "note", "usher.tekton.dev/cancel-requested-by", 1), pending, false},
		"its hold label was taken off": {"uid: a, annotations: {note: x}, labels: {}", pending, false},
	} {
		_, stored := readYAML(t, tc.metadata, tc.spec, "conditions: []")
		patched, err := ops.Apply(stored)
		if (err == nil) != tc.applies {
			t.Errorf("%s: got %v", name, err)
		}
		if after, _ := run.Read(patched); tc.applies && (after.SpecStatus != run.StatusNone || after.Labels["example.com/a~b"] != "yes") {
			t.Errorf("%s: got %s", name, patched)
		}
	}
}

func TestMentions(t *testing.T) {
	const claim = "pvc-0123456789"
	many := make([]string, 2000)
	for i := range many {
		many[i] = fmt.Sprintf("x-%010x", i)
	}
	for manifest, want := range map[string]bool{
		`{"script":"kubectl get pvc pvc-0123456789"}`: true, `{"claimName":"pvc-aaaaaaaaaa"}`: false, `{}`: false, strings.Join(many, " "): true,
	} {
		var set run.MentionSet
		set.Add(run.MentionsIn([]byte(manifest)))
		if got := set.Has(claim); got != want {
			t.Errorf("%.50s mentions the claim: %t", manifest, got)
		}
	}
}

func TestArrivalThatACopyBringsDoesNotCount(t *testing.T) {
	const owned = `,"managedFields":[{"fieldsV1":{"f:metadata":{"f:annotations":{"f:usher.tekton.dev/arrived":{}}}}}]`
	for name, tc := range map[string]struct {
		stamp, managedFields string
		counts               bool
	}{
		"the webhook's, from just before the create": {"00:00:09.9", "", true},
		"a client's, from seconds before":            {"00:00:07.0", owned, false},
		"a client's that the webhook has replaced":   {"00:00:10.3", owned, true},
	} {
		r, err := run.Read([]byte(`{"metadata":{"creationTimestamp":"2026-01-01T00:00:10Z",` +
			`"annotations":{"usher.tekton.dev/arrived":"2026-01-01T` + tc.stamp + `Z"}` + tc.managedFields + `}}`))
		if _, counts := r.ArrivalByStamp(); err != nil || counts != tc.counts {
			t.Errorf("%s counts: %t (%v)", name, counts, err)
		}
	}
}

func TestAbridgedRunKeepsFewBytesAndItsGroups(t *testing.T) {
	long := strings.Repeat("x", 4000)
	for params, wantKept := range map[int]int{2: 2 * len(long), 50: 50 * len(run.Digest(long))} {
		r := &run.Run{Params: slices.Repeat(run.Params{{Name: "p", Value: run.Value{Text: long}}}, params)}
		r.Abridge()
		kept := 0
		for _, p := range r.Params {
			kept += len(p.Value.Text)
		}
		if kept != wantKept || r.IsAbridged != (params == 50) || run.Digest(r.Params[0].Value.Text) != run.Digest(long) {
			t.Errorf("of %d parameters it keeps %d bytes", params, kept)
		}
	}
}
