package webhook

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/patch"
)

const (
	reviewAPIVersion = "admission.k8s.io/v1"
	reviewKind       = "AdmissionReview"
)

// ReadReview decodes an AdmissionReview, and its objects as T, in one pass.
func ReadReview[T any](body []byte) (*admission.Request[T], error) {
	var review struct {
		APIVersion string                `json:"apiVersion"`
		Kind       string                `json:"kind"`
		Request    *admission.Request[T] `json:"request"`
	}
	if err := json.Unmarshal(body, &review, apijson.Options); err != nil {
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

// writeReview writes the answer.
func writeReview(w io.Writer, uid string, result admission.Result) error {
	response := &admissionv1.AdmissionResponse{UID: types.UID(uid), Allowed: result.Denial == nil, Warnings: result.Warnings}
	switch denial := result.Denial; {
	case denial != nil:
		response.Result = &metav1.Status{Code: denial.Code, Message: denial.Message}
		if denial.RetryAfterSeconds > 0 {
			response.Result.Details = &metav1.StatusDetails{RetryAfterSeconds: denial.RetryAfterSeconds}
		}
	case len(result.Patch) > 0:
		response.PatchType, response.Patch = new(admissionv1.PatchTypeJSONPatch), patch.Encode(result.Patch)
	}
	review := admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: reviewAPIVersion, Kind: reviewKind}, Response: response}
	return json.MarshalWrite(w, &review, apijson.Options)
}
