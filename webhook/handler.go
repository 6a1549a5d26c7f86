// Package webhook serves Kubernetes admission over HTTPS: AdmissionReviews in
// and out. It knows nothing about the objects that it carries.
package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"mime"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"
)

// MaxBodyBytes fits an update: two copies of the largest object that the API server takes, and the envelope.
const MaxBodyBytes = 7 << 20

const (
	contentTypeJSON = "application/json"
	defaultTimeout  = 10 * time.Second
)

// Outcome is how a request was answered.
type Outcome string

// The outcomes.
const (
	OutcomeAllowed    Outcome = "allowed"
	OutcomePatched    Outcome = "patched"
	OutcomeDenied     Outcome = "denied"
	OutcomeBadRequest Outcome = "bad_request"
	OutcomeError      Outcome = "error"
)

// Observer is told of each answered request.
type Observer func(path string, outcome Outcome, took time.Duration)

// NewHandler serves the routes.
func NewHandler(log *slog.Logger, observe Observer, routes ...Route) http.Handler {
	router, bodies := chi.NewRouter(), newInFlight()
	for _, route := range routes {
		router.Post(route.Path, func(w http.ResponseWriter, r *http.Request) {
			start := time.Now()
			v, err := answer(w, r, route, bodies)
			outcome := outcomeOf(v, err)
			if err != nil {
				fail(w, err)
			}
			took := time.Since(start)
			observe(route.Path, outcome, took)
			logAnswer(r.Context(), log, route.Path, v, outcome, took, err)
		})
	}
	return router
}

// httpError is a fault in the request itself.
type httpError struct {
	code    int
	message string
}

func (e *httpError) Error() string { return e.message }

var errTooLarge = &httpError{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than %d MiB", MaxBodyBytes>>20)}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func answer(w http.ResponseWriter, r *http.Request, route Route, bodies inFlight) (verdict, error) {
	if err := checkHeaders(r); err != nil {
		return verdict{}, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), budget(r))
	defer cancel()
	body := buffers.Get().(*bytes.Buffer) //nolint:forcetypeassert // The pool holds nothing else.
	defer recycle(body)
	done, err := bodies.read(ctx, w, r, body)
	if err != nil {
		return verdict{}, err
	}
	defer done()
	v, err := route.reviewSafely(ctx, body.Bytes())
	if err != nil {
		return v, err
	}
	body.Reset() // Nothing that was decoded points into it.
	w.Header().Set("Content-Type", contentTypeJSON)
	_ = writeReview(w, v.uid, v.Result) // A caller that has gone cannot be told.
	return v, nil
}

// recycle keeps only small buffers, or a small request could hold a large one's memory uncounted.
func recycle(body *bytes.Buffer) {
	if body.Cap() <= 2*maxSmallBody {
		body.Reset()
		buffers.Put(body)
	}
}

func checkHeaders(r *http.Request) error {
	if header := r.Header.Get("Content-Type"); header != contentTypeJSON {
		if mediaType, _, err := mime.ParseMediaType(header); err != nil || mediaType != contentTypeJSON {
			return &httpError{http.StatusUnsupportedMediaType, fmt.Sprintf("the content type must be %s, not %.100q", contentTypeJSON, header)}
		}
	}
	if r.ContentLength > MaxBodyBytes {
		return errTooLarge
	}
	return nil
}

func readBody(w http.ResponseWriter, r *http.Request, body *bytes.Buffer) error {
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, MaxBodyBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		return errTooLarge
	}
	if err != nil {
		return &httpError{http.StatusBadRequest, "reading the body: " + err.Error()}
	}
	received(r)
	return nil
}

// budget leaves a tenth of the API server's timeout for the answer to reach it.
func budget(r *http.Request) time.Duration {
	// It is the only parameter that the API server sends.
	timeout, err := time.ParseDuration(strings.TrimPrefix(r.URL.RawQuery, "timeout="))
	if err != nil || timeout <= 0 {
		timeout = defaultTimeout
	}
	timeout = min(timeout, requestTimeout)
	return timeout - timeout/10
}

// fail answers with an HTTP error, so that the API server applies the admin's failure policy.
func fail(w http.ResponseWriter, err error) {
	code := http.StatusInternalServerError
	if bad, ok := errors.AsType[*httpError](err); ok {
		code = bad.code
	} else if errors.Is(err, errBusy) {
		code = http.StatusServiceUnavailable
	}
	http.Error(w, err.Error(), code)
}

func outcomeOf(v verdict, err error) Outcome {
	switch {
	case err != nil && errors.As(err, new(*httpError)):
		return OutcomeBadRequest
	case err != nil:
		return OutcomeError
	case v.Denial != nil:
		return OutcomeDenied
	case len(v.Patch) > 0:
		return OutcomePatched
	default:
		return OutcomeAllowed
	}
}

// logAnswer names the object and never quotes it: parameters hold secrets more often than they should.
func logAnswer(ctx context.Context, log *slog.Logger, path string, v verdict, outcome Outcome, took time.Duration, err error) {
	level := slog.LevelDebug
	if err != nil {
		level = slog.LevelError
	}
	if !log.Enabled(ctx, level) {
		return
	}
	attrs := []slog.Attr{
		slog.String("path", path), slog.String("outcome", string(outcome)), slog.Duration("took", took),
		slog.String("uid", v.uid), slog.String("kind", v.kind), slog.String("namespace", v.namespace), slog.String("name", v.name),
	}
	if err != nil {
		attrs = append(attrs, slog.String("error", err.Error()))
	}
	if bug, ok := errors.AsType[*panicError](err); ok {
		attrs = append(attrs, slog.String("stack", string(bug.stack)))
	}
	log.LogAttrs(ctx, level, "answered an admission request", attrs...)
}
