package bench_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/metrics"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/mutators"
	"github.com/tekton-usher/usher/webhook"
)

const arrivals = "/mutate/runs"

// usherHandler is the server's route for arriving runs, with its metrics, over caches of the real cluster.
func usherHandler(b *testing.B, env *Cluster) http.Handler {
	b.Helper()
	controlCache := concurrencyapi.NewControlCache(cluster.NewCache(env.Client, sandbox.TektonNamespace), false)
	Must(b, kube.Start(b.Context(), append(controlCache.ControlInformers(), controlCache.ClusterInformers()...)...))
	return handlerWith(controlCache.Cached)
}

func handlerWith(lookup mutators.Lookup) http.Handler {
	measured := metrics.NewWebhook(prometheus.NewRegistry())
	observe := func(path string, outcome webhook.Outcome, took time.Duration) {
		measured.Observe(path, string(outcome), took)
	}
	accepts := webhook.Accepts{
		Group: "tekton.dev", Kinds: []string{string(run.PipelineRun)}, Operations: []admissionv1.Operation{admissionv1.Create},
	}
	return webhook.NewHandler(slog.Default(), observe,
		webhook.NewRoute(arrivals, accepts, mutators.CreateChain(true, lookup, "tekton", clock.RealClock{})...))
}

// stamper makes usher's change to a typed object. It is spared the decision.
type stamper struct{ admitted *run.Run }

func (s stamper) Default(_ context.Context, r *pipelinev1.PipelineRun) error {
	r.Labels, r.Annotations, r.Spec.Status = s.admitted.Labels, s.admitted.Annotations, pipelinev1.PipelineRunSpecStatus(s.admitted.SpecStatus)
	return nil
}

func typedHandler(b *testing.B, admitted *run.Run) http.Handler {
	b.Helper()
	ctrllog.SetLogger(logr.Discard())
	scheme := runtime.NewScheme()
	Must(b, pipelinev1.AddToScheme(scheme))
	return admission.WithDefaulter[*pipelinev1.PipelineRun](scheme, stamper{admitted})
}

// review is a request, and the object in it.
type review struct{ body, object []byte }

func newReview(tb testing.TB, namespace string, size int) review {
	tb.Helper()
	object := encode(tb, governed(tb, "build", size).Object(namespace))
	return review{object: object, body: encode(tb, admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: "705ab4f5-6393-11e8-b7cc-42010a800002", Operation: admissionv1.Create, Namespace: namespace, Name: "build",
			Kind:     metav1.GroupVersionKind{Group: "tekton.dev", Version: "v1", Kind: "PipelineRun"},
			Resource: metav1.GroupVersionResource{Group: "tekton.dev", Version: "v1", Resource: "pipelineruns"},
			Object:   runtime.RawExtension{Raw: object},
		},
	})}
}

// caller returns a function that sends the review, and the recorder that then has the answer.
func (r review) caller(tb testing.TB, handler http.Handler) (func(), *httptest.ResponseRecorder) {
	tb.Helper()
	body, answer := bytes.NewReader(r.body), httptest.NewRecorder()
	request := httptest.NewRequestWithContext(tb.Context(), http.MethodPost, arrivals+"?timeout=5s", body)
	request.Header.Set("Content-Type", "application/json")
	return func() {
		body.Reset(r.body)
		answer.Body.Reset()
		handler.ServeHTTP(answer, request)
	}, answer
}

// held fails unless the handler holds the run, and returns that run and the patch.
func (r review) held(tb testing.TB, handler http.Handler) (*run.Run, []byte) {
	tb.Helper()
	call, recorder := r.caller(tb, handler)
	call()
	var answer admissionv1.AdmissionReview
	Must(tb, json.Unmarshal(recorder.Body.Bytes(), &answer))
	patch, err := jsonpatch.DecodePatch(answer.Response.Patch)
	Must(tb, err)
	patched, err := patch.Apply(r.object)
	Must(tb, err)
	admitted, err := run.Read(patched)
	Must(tb, err)
	Must(tb, Unless(admitted.Held(), "the run is not held by %s", answer.Response.Patch))
	return admitted, answer.Response.Patch
}

// It is run without the race detector, which allocates too.
func TestHandlerAllocatesLittleWhateverTheRunsSize(t *testing.T) {
	const most = 90
	index := concurrencytest.Controls("app: selector: {matchLabels: {app: app-0}}, groupBy: [branch], strategy: Queue")
	handler := handlerWith(func(context.Context, *run.Run) (*concurrency.Index, concurrency.Facts, error) {
		return index, concurrencytest.Current, nil
	})
	for _, size := range []int{small, medium, large} {
		r := newReview(t, runtest.Namespace, size)
		r.held(t, handler)
		call, _ := r.caller(t, handler)
		if allocations := testing.AllocsPerRun(100, call); allocations > most {
			t.Errorf("admitting a run of %d bytes takes %.0f allocations; want at most %d", size, allocations, most)
		}
	}
}

func BenchmarkHandler(b *testing.B) {
	env := start(b)
	few, many := governedSpace(b, env), env.Space(b)
	env.Scale(b, "controller", 0) // It would be writing statuses meanwhile.
	many.Create(controls(1000))
	usher := usherHandler(b, env)

	for _, size := range []int{small, medium, large} {
		r, name := newReview(b, few.Name, size), fmt.Sprintf("handler, %g KB", float64(size)/1000)
		admitted, _ := r.held(b, usher)
		typed := typedHandler(b, admitted)
		r.held(b, typed)
		ours, _ := r.caller(b, usher)
		theirs, _ := r.caller(b, typed)
		took := inTurns(ours, theirs, func() {
			if !gjson.ValidBytes(r.body) {
				b.Fatal("the review is malformed")
			}
		})
		within(name+": usher / typed defaulter", took[0], took[1], map[bool]float64{true: 0.2, false: 0.033}[size == small])
		if size != small {
			within(name+": usher / one scan", took[0], took[2], 3)
		}
		note(name+": p99 of single calls", "%s, and %s in the typed defaulter", short(p99Of(10_000, ours)), short(p99Of(200, theirs)))
		note(name+": allocations", "%.0f, and %.0f in the typed defaulter", testing.AllocsPerRun(100, ours), testing.AllocsPerRun(10, theirs))
	}

	for _, size := range []int{small, medium} {
		crowded := newReview(b, many.Name, size)
		crowded.held(b, usher)
		among1000, _ := crowded.caller(b, usher)
		among10, _ := newReview(b, few.Name, size).caller(b, usher)
		took := inTurns(among1000, among10)
		within(fmt.Sprintf("handler, %g KB: 1,000 / 10 controls", float64(size)/1000), took[0], took[1], 2)
	}
}

func p99Of(calls int, call func()) time.Duration {
	return repeat(calls, func() time.Duration {
		start := time.Now()
		call()
		return time.Since(start)
	}).quantile(0.99)
}
