package mutators_test

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/mutators"
)

func applyPatch(t *testing.T, object []byte, ops []patch.Op) []byte {
	t.Helper()
	encoded := patch.Encode(ops)
	decoded, err := jsonpatch.DecodePatch(encoded)
	if err == nil {
		object, err = decoded.Apply(object)
	}
	if err != nil {
		t.Fatalf("%s does not apply: %v", encoded, err)
	}
	return object
}

func TestRetryLeavesTheStoredConditionAndNoTraceOfTheFailure(t *testing.T) {
	const (
		request = `{"metadata":{"labels":{"resolution.tekton.dev/type":"git"}},"status":{"conditions":[%s]}}`
		waiting = `{"type":"Succeeded","status":"Unknown","reason":"ResolutionInProgress","message":"waiting for ` +
			`resolver","lastTransitionTime":"2026-01-01T00:00:00Z"}`
	)
	stored, failed := fmt.Appendf(nil, request, waiting),
		fmt.Appendf(nil, request, `{"type":"Succeeded","status":"False","reason":"ResolutionTimedOut"}`)
	clk := clocktesting.NewFakeClock(runtest.At(1))
	step := mutators.Retry(resolution.Policy{Budget: time.Minute}, clk,
		prometheus.NewCounter(prometheus.CounterOpts{Name: "c"}))
	write := func() admission.Result {
		req := &admission.Request[resolution.Request]{}
		if json.Unmarshal(stored, &req.OldObject) != nil || json.Unmarshal(failed, &req.Object) != nil {
			t.Fatal("cannot read the requests")
		}
		result, err := step(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		return result
	}

	stored = applyPatch(t, failed, write().Patch)
	var got struct {
		Status struct {
			Conditions jsontext.Value `json:"conditions"`
		} `json:"status"`
	}
	if err := json.Unmarshal(stored, &got); err != nil || !jsonpatch.Equal(got.Status.Conditions, []byte("["+waiting+"]")) {
		t.Errorf("stored %s", stored)
	}
	if denial := write().Denial; denial == nil || denial.Code == http.StatusConflict {
		t.Errorf("the same failure again gives %+v; want it refused, and not as a conflict", denial)
	}
}

func TestReinvokedHookGivesUpOnce(t *testing.T) {
	record := resolution.Record{Attempt: 1, First: runtest.At(0), Class: resolution.Transient}
	stored := &resolution.Request{StatusAnnotations: map[string]string{v1alpha1.StatusAnnotationRetry: record.String()}}
	failed := []byte(`{"status":{"conditions":[{"type":"Succeeded","status":"False","reason":"ResolutionFailed",` +
		`"message":"error getting \"vault\" \"ci/a\": it is sealed"}]}}`)
	classifier := resolution.Classifier{{Resolver: "vault", Match: regexp.MustCompile("^it is sealed"), Class: resolution.Transient}}
	stored.Labels = runtest.Pairs(v1alpha1.LabelResolverType + "=vault")
	exhausted := prometheus.NewCounter(prometheus.CounterOpts{Name: "c"})
	clk := clocktesting.NewFakeClock(runtest.At(100))
	step := mutators.Retry(resolution.Policy{Budget: time.Minute, Classifier: classifier}, clk, exhausted)
	for range 2 {
		req := &admission.Request[resolution.Request]{OldObject: stored}
		if err := json.Unmarshal(failed, &req.Object); err != nil {
			t.Fatal(err)
		}
		result, err := step(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		failed = applyPatch(t, failed, result.Patch)
	}
	if n := bytes.Count(failed, []byte("usher gave up")); n != 1 {
		t.Errorf("the request would be stored as %s", failed)
	}
}
