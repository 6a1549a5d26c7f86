package webhook

import (
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/tekton-usher/usher/internal/admission"
)

// Accepts says which requests a route understands. It admits any other unchanged, with a warning.
type Accepts struct {
	Group      string
	Kinds      []string
	Operations []admissionv1.Operation
}

// Route is a path and the steps that run there.
type Route struct {
	Path   string
	review func(ctx context.Context, body []byte) (verdict, error)
}

// verdict is a route's answer, with the little about the request that is safe to log.
type verdict struct {
	admission.Result
	uid, kind, namespace, name string
}

// NewRoute runs steps in order over objects decoded as T.
func NewRoute[T any](path string, accepts Accepts, steps ...admission.Step[T]) Route {
	return Route{Path: path, review: func(ctx context.Context, body []byte) (verdict, error) {
		req, err := ReadReview[T](body)
		if err != nil {
			return passUnreadable(body, err)
		}
		v := verdict{uid: req.UID, kind: req.Kind.Kind, namespace: req.Namespace, name: req.Name}
		if req.Kind.Group != accepts.Group || !slices.Contains(accepts.Kinds, req.Kind.Kind) ||
			!slices.Contains(accepts.Operations, req.Operation) {
			v.Warnings = []string{
				fmt.Sprintf("usher does not handle %.20q of kind %.100q at %s, and left it alone", req.Operation, req.Kind.Kind, path),
			}
			return v, nil
		}
		lacksOldObject := req.Operation == admissionv1.Update && req.OldObject == nil
		if req.Object == nil || lacksOldObject {
			return v, &httpError{http.StatusBadRequest, "the request lacks its object or oldObject"}
		}
		v.Result, err = admission.Chain(ctx, req, steps)
		return v, err
	}}
}

// passUnreadable admits a sound review of a misshapen object. The API server's
// own validation comes next, and describes the mistake better than usher can.
func passUnreadable(body []byte, cause error) (verdict, error) {
	req, err := ReadReview[jsontext.Value](body)
	if err != nil {
		return verdict{}, &httpError{http.StatusBadRequest, err.Error()}
	}
	return verdict{
		Result: admission.Result{Warnings: []string{"usher left this object alone: " + cause.Error()}},
		uid:    req.UID, kind: req.Kind.Kind, namespace: req.Namespace, name: req.Name,
	}, nil
}

// panicError carries a panic's stack to the log.
type panicError struct {
	value string
	stack []byte
}

func (p *panicError) Error() string { return "usher hit a bug on this request: " + p.value }

func (r Route) reviewSafely(ctx context.Context, body []byte) (v verdict, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &panicError{value: fmt.Sprint(value), stack: debug.Stack()}
		}
	}()
	return r.review(ctx, body)
}
