package webhook

import (
	"errors"
	"fmt"
	"io"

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

type responseStatus struct {
	Code    int32  `json:"code"`
	Message string `json:"message"`
}

type response struct {
	UID       string                `json:"uid"`
	Allowed   bool                  `json:"allowed"`
	Status    *responseStatus       `json:"status,omitzero"`
	Patch     []byte                `json:"patch,omitempty"`
	PatchType admissionv1.PatchType `json:"patchType,omitempty"`
	Warnings  []string              `json:"warnings,omitempty"`
}

func writeReview(to io.Writer, uid string, result admission.Result) error {
	answer := response{UID: uid, Allowed: result.Denial == nil, Warnings: result.Warnings}
	switch {
	case result.Denial != nil:
		answer.Status = &responseStatus{Code: result.Denial.Code, Message: result.Denial.Message}
	case len(result.Patch) > 0:
		answer.Patch, answer.PatchType = patch.Encode(result.Patch), admissionv1.PatchTypeJSONPatch
	}
	return json.MarshalWrite(to, &struct {
		APIVersion string   `json:"apiVersion"`
		Kind       string   `json:"kind"`
		Response   response `json:"response"`
	}{reviewAPIVersion, reviewKind, answer}, decodeOptions)
}
