package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Readiness is whether a process is ready, and if not, what it waits for. The zero value is not ready.
type Readiness struct {
	waitingFor atomic.Pointer[string]

	mu sync.Mutex
	// stalled are the resources whose watches are behind.
	stalled sets.Set[string]
}

// WaitingFor marks the process as not ready, and logs why when that changes.
func (r *Readiness) WaitingFor(what string) {
	if old := r.waitingFor.Swap(&what); old == nil || *old != what {
		slog.Info("not ready", "waitingFor", what)
	}
}

// Ready marks the process as ready.
func (r *Readiness) Ready() {
	r.waitingFor.Store(new(string))
	slog.Info("ready")
}

// SetStalled keeps the process from being ready while the watch of a resource is behind.
func (r *Readiness) SetStalled(resource string, isStalled bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stalled = r.stalled.Clone().Delete(resource); isStalled {
		r.stalled.Insert(resource)
	}
}

func (r *Readiness) stalledWatches() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(sets.List(r.stalled), " and ")
}

func (r *Readiness) serve(w http.ResponseWriter, _ *http.Request) {
	switch what, stalled := r.waitingFor.Load(), r.stalledWatches(); {
	case stalled != "":
		http.Error(w, "waiting for its watch of "+stalled, http.StatusServiceUnavailable)
	case what == nil:
		http.Error(w, "starting", http.StatusServiceUnavailable)
	case *what != "":
		http.Error(w, "waiting for "+*what, http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}

// newHealthHandler serves /healthz, /readyz and /metrics.
func newHealthHandler(readiness *Readiness, metrics prometheus.Gatherer) http.Handler {
	router := chi.NewRouter()
	router.Get("/healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	router.Get("/readyz", readiness.serve)
	router.Handle("/metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	return router
}

// serveHealth answers on address in the background, until stop is called.
func serveHealth(ctx context.Context, address string, handler http.Handler) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("the metrics and health server has stopped", "error", err)
		}
	}()
	return func() { _ = server.Close() }, nil
}
