package webhook

import (
	"net/http"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/patch"
)

var holdsARun = admission.Result{Patch: []patch.Op{
	patch.Add("/metadata/annotations/usher.tekton.dev~1affinity-assistant", `{"source":"source"}`),
	patch.Add("/metadata/annotations/usher.tekton.dev~1arrived", "2026-01-01T00:00:00.000000Z"),
	patch.Add("/metadata/labels/concurrency.usher.tekton.dev~1deploy", "ca183fd8535b69f2b86b"),
	patch.Add("/metadata/labels/tekton.dev~1pipeline", "deploy"),
	patch.Add("/metadata/labels/tekton.dev~1ok-to-start", "true"),
	patch.Add("/spec/status", "PipelineRunPending"),
}}

// marshalReview is what appendReview and patch.Encode would be with the fastest library that usher has.
func marshalReview(uid string, result admission.Result) []byte {
	type op struct {
		Op    string         `json:"op"`
		Path  string         `json:"path"`
		Value jsontext.Value `json:"value,omitzero"`
	}
	type status struct {
		Code    int32  `json:"code"`
		Message string `json:"message"`
		Details struct {
			RetryAfterSeconds int32 `json:"retryAfterSeconds"`
		} `json:"details,omitzero"`
	}
	var review struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Response   struct {
			UID       string                `json:"uid"`
			Allowed   bool                  `json:"allowed"`
			Status    *status               `json:"status,omitzero"`
			PatchType admissionv1.PatchType `json:"patchType,omitzero"`
			Patch     []byte                `json:"patch,omitzero"`
			Warnings  []string              `json:"warnings,omitzero"`
		} `json:"response"`
	}
	review.APIVersion, review.Kind = reviewAPIVersion, reviewKind
	response := &review.Response
	response.UID, response.Allowed, response.Warnings = uid, result.Denial == nil, result.Warnings
	if denial := result.Denial; denial != nil {
		response.Status = &status{Code: denial.Code, Message: denial.Message}
		response.Status.Details.RetryAfterSeconds = denial.RetryAfterSeconds
	}
	if len(result.Patch) > 0 {
		ops := make([]op, len(result.Patch))
		for i := range ops {
			ops[i] = op(result.Patch[i])
		}
		response.PatchType = admissionv1.PatchTypeJSONPatch
		response.Patch, _ = json.Marshal(ops, decodeOptions)
	}
	encoded, _ := json.Marshal(&review, decodeOptions)
	return encoded
}

func TestAnswerIsWhatALibraryWouldWrite(t *testing.T) {
	const awkward = "\"\\\x00\n<\u2028\xff"
	for _, result := range []admission.Result{
		{},
		holdsARun, admission.Deny(http.StatusForbidden, awkward),
		{Denial: &admission.Denial{Code: http.StatusTooManyRequests, Message: "later", RetryAfterSeconds: 3}},
		{Patch: []patch.Op{patch.Remove("/" + awkward), patch.Add("/a", awkward)}, Warnings: []string{awkward}},
	} {
		if got, want := appendReview(nil, awkward, result), marshalReview(awkward, result); !jsonpatch.Equal(got, want) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

// BenchmarkAnswer says whether writing the answer by hand is still worth it. The whole handler is in docs/performance.md.
func BenchmarkAnswer(b *testing.B) {
	const uid = "705ab4f5-6393-11e8-b7cc-42010a800002"
	b.Run("by hand", func(b *testing.B) {
		for buffer := make([]byte, 0, 4096); b.Loop(); {
			appendReview(buffer, uid, holdsARun)
		}
	})
	b.Run("by library", func(b *testing.B) {
		for b.Loop() {
			marshalReview(uid, holdsARun)
		}
	})
}
