package webhook_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/webhook"
)

type widget struct {
	Do   string `json:"do"`
	Size int    `json:"size"`
}

func obey(_ context.Context, req *admission.Request[widget]) (admission.Result, error) {
	switch req.Object.Do {
	case "panic":
		panic("on purpose")
	case "fail":
		return admission.Result{}, errors.New("cannot tell")
	case "deny":
		return admission.Deny(http.StatusForbidden, "not that"), nil
	default:
		return admission.Result{Patch: []patch.Op{patch.Add("/done", "yes")}}, nil
	}
}

func review(kind, object string) string {
	return fmt.Sprintf(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview",`+
		`"request":{"uid":"u","kind":{"group":"g","kind":%q},"operation":"CREATE","object":%s}}`, kind, object)
}

// endless is a body that must not be read to its end.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEveryRequestGetsAClearAnswerAndTheServerGoesOn(t *testing.T) {
	var (
		logs bytes.Buffer
		last webhook.Outcome
	)
	accepts := webhook.Accepts{Group: "g", Kinds: []string{"Widget"}, Operations: []admissionv1.Operation{admissionv1.Create}}
	handler := webhook.NewHandler(slog.New(slog.NewJSONHandler(&logs, &slog.HandlerOptions{Level: slog.LevelDebug})),
		func(_ string, outcome webhook.Outcome, _ time.Duration) { last = outcome }, webhook.NewRoute("/widgets", accepts, obey))
	post := func(contentType string, body io.Reader) *httptest.ResponseRecorder {
		request, recorder := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/widgets?timeout=5s", body), httptest.NewRecorder()
		request.Header.Set("Content-Type", contentType)
		handler.ServeHTTP(recorder, request)
		return recorder
	}
	const asJSON = "application/json"
	text := strings.NewReader
	for name, tc := range map[string]struct {
		contentType string
		body        io.Reader
		code        int
		says        string
		outcome     webhook.Outcome
	}{
		"malformed JSON":        {asJSON, text(`{"request": {"object": "hunter2"`), 400, "malformed JSON at byte", webhook.OutcomeBadRequest},
		"an empty body":         {asJSON, text(""), 400, "malformed JSON", webhook.OutcomeBadRequest},
		"text after the review": {asJSON, text(review("Widget", "{}") + "x"), 400, "malformed JSON", webhook.OutcomeBadRequest},
		"endless nesting": {
			asJSON, text(review("Widget", `{"x":`+strings.Repeat("[", 1<<20))), 400, "max depth", webhook.OutcomeBadRequest,
		},
		"a wrong content type": {"text/plain", text(review("Widget", "{}")), 415, "must be application/json", webhook.OutcomeBadRequest},
		"a charset":            {asJSON + "; charset=utf-8", text(review("Widget", "{}")), 200, `"patch"`, webhook.OutcomePatched},
		"no request": {
			asJSON, text(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}`), 400, "has no request", webhook.OutcomeBadRequest,
		},
		"another document":   {asJSON, text(`{"kind":"Pod"}`), 400, "must be an AdmissionReview", webhook.OutcomeBadRequest},
		"no object":          {asJSON, text(review("Widget", "null")), 400, "lacks its object", webhook.OutcomeBadRequest},
		"an unknown kind":    {asJSON, text(review("Gadget", "{}")), 200, `Gadget`, webhook.OutcomeAllowed},
		"a misshapen object": {asJSON, text(review("Widget", `{"size":"hunter2"}`)), 200, "/request/object/size", webhook.OutcomeAllowed},
		"a declared huge body": {
			asJSON, bytes.NewReader(make([]byte, webhook.MaxBodyBytes+1)), 413, "larger than 7 MiB", webhook.OutcomeBadRequest,
		},
		"an endless body": {asJSON, endless{}, 413, "larger than 7 MiB", webhook.OutcomeBadRequest},
		"a panic":         {asJSON, text(review("Widget", `{"do":"panic","secret":"hunter2"}`)), 500, "on purpose", webhook.OutcomeError},
		"a step's error":  {asJSON, text(review("Widget", `{"do":"fail"}`)), 500, "cannot tell", webhook.OutcomeError},
		"a denial": {
			asJSON, text(review("Widget", `{"do":"deny"}`)), 200,
			`"allowed":false,"status":{"message":"not that","code":403}`, webhook.OutcomeDenied,
		},
	} {
		if answer := post(tc.contentType, tc.body); answer.Code != tc.code || !strings.Contains(answer.Body.String(), tc.says) ||
			last != tc.outcome {
			t.Errorf("%s: got %d, %s: %.300s", name, answer.Code, last, answer.Body)
		}
		var next admissionv1.AdmissionReview
		err := json.Unmarshal(post(asJSON, text(review("Widget", "{}"))).Body.Bytes(), &next)
		if r := next.Response; err != nil || !r.Allowed || r.UID != "u" || *r.PatchType != "JSONPatch" ||
			string(r.Patch) != `[{"op":"add","path":"/done","value":"yes"}]` {
			t.Errorf("after %s: got %+v, %v", name, r, err)
		}
	}
	if strings.Contains(logs.String(), "hunter2") || !strings.Contains(logs.String(), "webhook_test.obey") {
		t.Errorf("the logs should have the panic's stack, and nothing from an object:\n%s", logs.String())
	}
}
