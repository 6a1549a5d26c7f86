package mutators_test

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clocktesting "k8s.io/utils/clock/testing"
	kjson "sigs.k8s.io/json"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/mutators"
	"github.com/tekton-usher/usher/webhook"
)

func wrap(object []byte) []byte {
	return []byte(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview",` +
		`"request":{"uid":"u","operation":"CREATE","namespace":"ci","object":` + string(object) + `}}`)
}

var objects = []string{
	`{"kind":"PipelineRun","metadata":{"generateName":"a-"},"spec":{"pipelineSpec":{"params":[{"name":"p","default":[1]}]}}}`,
	`{"kind":"PipelineRun","metadata":{"name":"a",` +
		`"labels":{"tekton.dev/ok-to-start":"true","concurrency.usher.tekton.dev/~/":"x"},"annotations":null},` +
		`"spec":{"status":"PipelineRunPending","pipelineRef":{"name":"\u00e9\ud800"},"params":[{"name":"p","value":{"b":"c"}}],` +
		`"workspaces":[{"name":"w\"","persistentVolumeClaim":{"claimName":"$(params.p.b)"}},{"name":"t","volumeClaimTemplate":{}}]},` +
		`"status":{"startTime":"2026-01-01T00:00:00Z"}}`,
	`{"kind":"PipelineRun","metadata":{"name":"a","labels":{"kueue.x-k8s.io/queue-name":"q"}},"spec":{"pipelineRef":{"name":"p"}}}`,
	`{"kind":"PipelineRun","metadata":{"creationTimestamp":null,"finalizers":["a"]},` +
		`"spec":{"params":[{"name":"p","value":[1e999]}],"pipelineRef":{"params":[{"value":{}}]}},` +
		`"status":{"startTime":"2026-01-01T1:00:00,5+24:00",` +
		`"conditions":[{"type":"Succeeded","status":"False","lastTransitionTime":"2026-01-01T1:00:00Z"}]}}`,
	`{"kind":"TaskRun","metadata":{"Name":"x",` +
		`"annotations":{"usher.tekton.dev/affinity":"none","pipeline.tekton.dev/affinity-assistant":"a"},` +
		`"ownerReferences":[{"apiVersion":"tekton.dev/v1","kind":"PipelineRun","name":"p","controller":true}]},"spec":{}}`,
}

// isSoundReview reports whether the API server could send the body, and Tekton would decode its object.
func isSoundReview(body []byte) bool {
	var review admissionv1.AdmissionReview
	if kjson.UnmarshalCaseSensitivePreserveInts(body, &review) != nil || review.APIVersion != "admission.k8s.io/v1" ||
		review.Kind != "AdmissionReview" {
		return false
	}
	// The API server never sends a name twice.
	request := review.Request
	if request == nil || request.UID == "" || request.OldObject.Raw != nil || !jsontext.Value(body).IsValid(jsontext.AllowInvalidUTF8(true)) {
		return false
	}
	// Tekton refuses unknown fields, so what its other kind of run would not take never counts.
	takes := func(object any) bool {
		decoder := json.NewDecoder(bytes.NewReader(request.Object.Raw))
		decoder.DisallowUnknownFields()
		return decoder.Decode(object) == nil
	}
	return takes(new(pipelinev1.PipelineRun)) || takes(new(pipelinev1.TaskRun))
}

// The reader must take what the API server's decoder takes, refuse what it refuses, and see the same values.
func FuzzReview(f *testing.F) {
	for _, object := range objects {
		f.Add(wrap([]byte(object)))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		req, err := webhook.ReadReview[run.Run](body)
		if err != nil {
			if isSoundReview(body) {
				t.Fatalf("the run would be admitted unheld: %v", err)
			}
			return
		}
		if !json.Valid(body) {
			t.Fatal("malformed JSON was accepted")
		}
		// The API server never sends a name twice, and decoders differ on how to merge them.
		var (
			review admissionv1.AdmissionReview
			object unstructured.Unstructured
		)
		if !jsontext.Value(body).IsValid(jsontext.AllowInvalidUTF8(true)) || req.Object == nil ||
			kjson.UnmarshalCaseSensitivePreserveInts(body, &review) != nil ||
			kjson.UnmarshalCaseSensitivePreserveInts(review.Request.Object.Raw, &object.Object) != nil {
			return
		}
		status, _, _ := unstructured.NestedString(object.Object, "spec", "status")
		want := []string{
			string(review.Request.UID), review.Request.Namespace, review.Request.UserInfo.Username,
			object.GetKind(), object.GetName(), object.GetGenerateName(), status,
		}
		got := []string{
			req.UID, req.Namespace, req.UserInfo.Username, string(req.Object.Kind), req.Object.Name,
			req.Object.GenerateName, string(req.Object.SpecStatus),
		}
		if diff := cmp.Diff(want, got) + cmp.Diff(object.GetLabels(), req.Object.Labels, cmpopts.EquateEmpty()) +
			cmp.Diff(object.GetAnnotations(), req.Object.Annotations, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("(-API server +usher):\n%s", diff)
		}
	})
}

var documented = regexp.MustCompile(`^/spec/status$|^/metadata/(labels|annotations)$|` +
	`^/metadata/labels/(tekton\.dev~1(ok-to-start|concurrency|pipeline)$|(cluster-)?concurrency\.usher\.tekton\.dev~1)|` +
	`^/metadata/annotations/(usher\.tekton\.dev~1(arrived|held-at-creation|cancelled-by|cancel-requested-by|released-by|affinity-assistant)|` +
	`pipeline\.tekton\.dev~1affinity-assistant)$`)

func admit(t *testing.T, object []byte) (*run.Run, []patch.Op, error) {
	t.Helper()
	control := &concurrency.Resource{}
	control.Namespace, control.Name, control.Spec.Strategy, control.Spec.GroupByParams = "ci", "all", "Queue", []string{"p"}
	chain := mutators.CreateChain(true, func(context.Context, *run.Run) (*concurrency.Index, concurrency.Facts, error) {
		return concurrency.NewIndex(concurrency.Compile(control, runtest.At(0))), concurrency.Facts{}, nil
	}, "tekton", clocktesting.NewFakePassiveClock(runtest.At(1)))
	req, err := webhook.ReadReview[run.Run](wrap(object))
	if err != nil {
		return nil, nil, err
	}
	result, err := admission.Chain(t.Context(), req, chain)
	if err != nil {
		t.Fatal(err)
	}
	return req.Object, result.Patch, nil
}

// Every patch applies cleanly, touches only documented paths, and leaves nothing for a second pass.
func FuzzPatch(f *testing.F) {
	for _, object := range objects {
		f.Add([]byte(object))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		// The API server sends what it has decoded and encoded again. Tekton's webhook has added metadata and a spec.
		var object unstructured.Unstructured
		if kjson.UnmarshalCaseSensitivePreserveInts(input, &object.Object) != nil || object.Object["metadata"] == nil ||
			object.Object["spec"] == nil {
			return
		}
		sent, _ := json.Marshal(object.Object)
		admitted, ops, err := admit(t, sent)
		if err != nil {
			return
		}
		for _, op := range ops {
			if !documented.MatchString(op.Path) {
				t.Fatalf("the patch touches %s", op.Path)
			}
		}
		patched := applyPatch(t, sent, ops)
		again, ops, err := admit(t, patched)
		if err != nil || len(ops) > 0 || !maps.Equal(again.Labels, admitted.Labels) || !maps.Equal(again.Annotations, admitted.Annotations) ||
			again.SpecStatus != admitted.SpecStatus {
			t.Fatalf("a second pass over %s gives %v, %v", patched, ops, err)
		}
	})
}
