package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Readiness is whether a process is ready, and if not, what it waits for. The zero value is not ready.
type Readiness struct {
	waitingFor atomic.Pointer[string]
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

func (r *Readiness) serve(w http.ResponseWriter, _ *http.Request) {
	switch what := r.waitingFor.Load(); {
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
