package webhook

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/patch"
)

const (
	reviewAPIVersion = "admission.k8s.io/v1"
	reviewKind       = "AdmissionReview"
)

// The API server's decoder allows both. Checking names would also cost an
// allocation for every object that is skipped.
var decodeOptions = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// ReadReview decodes an AdmissionReview, and its objects as T, in one pass.
func ReadReview[T any](body []byte) (*admission.Request[T], error) {
	var review struct {
		APIVersion string                `json:"apiVersion"`
		Kind       string                `json:"kind"`
		Request    *admission.Request[T] `json:"request"`
	}
	if err := json.Unmarshal(body, &review, decodeOptions); err != nil {
		return nil, describe(err)
	}
	switch {
	case review.APIVersion != reviewAPIVersion || review.Kind != reviewKind:
		return nil, fmt.Errorf("the body must be an %s of %s", reviewKind, reviewAPIVersion)
	case review.Request == nil:
		return nil, errors.New("the AdmissionReview has no request")
	case review.Request.UID == "":
		return nil, errors.New("the AdmissionReview's request has no uid")
	}
	review.Request.Review = body
	return review.Request, nil
}

// describe says where decoding failed. It leaves out the value there, which may be a parameter.
func describe(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("malformed JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("%.200q has the wrong type or format", string(semantic.JSONPointer))
	}
	return fmt.Errorf("malformed JSON: %w", err)
}

// appendReview appends the answer. An encoder takes three times as long, which is a
// sixth of the whole handler's time for a small run: see BenchmarkAnswer.
func appendReview(to []byte, uid string, result admission.Result) []byte {
	to = append(to, `{"apiVersion":"`+reviewAPIVersion+`","kind":"`+reviewKind+`","response":{"uid":`...)
	to = strconv.AppendBool(append(patch.AppendQuoted(to, uid), `,"allowed":`...), result.Denial == nil)
	switch {
	case result.Denial != nil:
		to = strconv.AppendInt(append(to, `,"status":{"code":`...), int64(result.Denial.Code), 10)
		if seconds := result.Denial.RetryAfterSeconds; seconds > 0 {
			to = fmt.Appendf(to, `,"details":{"retryAfterSeconds":%d}`, seconds)
		}
		to = append(patch.AppendQuoted(append(to, `,"message":`...), result.Denial.Message), '}')
	case len(result.Patch) > 0:
		to = append(to, `,"patchType":"`+admissionv1.PatchTypeJSONPatch+`","patch":"`...)
		to = append(base64.StdEncoding.AppendEncode(to, patch.Encode(result.Patch)), '"')
	}
	if len(result.Warnings) > 0 {
		warnings, _ := json.Marshal(result.Warnings, decodeOptions) // Strings cannot fail under these options.
		to = append(append(to, `,"warnings":`...), warnings...)
	}
	return append(to, "}}"...)
}
