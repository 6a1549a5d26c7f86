package webhook_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/webhook"
)

func TestLargeBodiesWaitTheirTurnAndDelayNoSmallOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var inside, busy atomic.Int64
		proceed := make(chan struct{})
		linger := func(_ context.Context, req *admission.Request[widget]) (admission.Result, error) {
			if req.Object.Do != "" {
				inside.Add(1)
				<-proceed
			}
			return admission.Result{}, nil
		}
		accepts := webhook.Accepts{Group: "g", Kinds: []string{"Widget"}, Operations: []admissionv1.Operation{admissionv1.Create}}
		handler := webhook.NewHandler(slog.New(slog.DiscardHandler), func(string, webhook.Outcome, time.Duration) {},
			webhook.NewRoute("/widgets", accepts, linger))
		post := func(body string) int {
			request, recorder := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/widgets?timeout=5s", strings.NewReader(body)),
				httptest.NewRecorder()
			request.Header.Set("Content-Type", "application/json")
			handler.ServeHTTP(recorder, request)
			return recorder.Code
		}
		var senders sync.WaitGroup
		large := review("Widget", `{"do":"`+strings.Repeat("x", 1_000_000)+`"}`)
		for range 20 {
			senders.Go(func() {
				if post(large) == http.StatusServiceUnavailable {
					busy.Add(1)
				}
			})
		}
		synctest.Wait()
		if code := post(review("Widget", "{}")); code != http.StatusOK || inside.Load() != 8 {
			t.Errorf("a small request got %d, while %d large ones were in memory; want 200 and 8", code, inside.Load())
		}
		time.Sleep(5 * time.Second) // On the test's own clock.
		close(proceed)
		senders.Wait()
		if busy.Load() != 12 {
			t.Errorf("%d requests were turned away when their time was up; want 12", busy.Load())
		}
	})
}

func TestCallersThatSendNoBodyDelayNoOrdinaryRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		accepts := webhook.Accepts{Group: "g", Kinds: []string{"Widget"}, Operations: []admissionv1.Operation{admissionv1.Create}}
		handler := webhook.NewHandler(slog.New(slog.DiscardHandler), func(string, webhook.Outcome, time.Duration) {},
			webhook.NewRoute("/widgets", accepts, obey))
		post := func(body io.Reader, length int) int {
			request, recorder := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/widgets?timeout=5s", body), httptest.NewRecorder()
			request.ContentLength = int64(length)
			request.Header.Set("Content-Type", "application/json")
			handler.ServeHTTP(recorder, request)
			return recorder.Code
		}
		for range 100 {
			stalled, sender := io.Pipe()
			defer sender.Close() //nolint:errcheck // It never fails.
			go post(stalled, 128<<10)
		}
		synctest.Wait()
		if body := review("Widget", "{}"); post(strings.NewReader(body), len(body)) != http.StatusOK {
			t.Error("an ordinary request was turned away")
		}
	})
}
