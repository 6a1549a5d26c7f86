package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func TestAliveAtOnceAndReadyOnlyWhenTold(t *testing.T) {
	var readiness Readiness
	expect := func(path, want string) {
		t.Helper()
		recorder := httptest.NewRecorder()
		newHealthHandler(&readiness, prometheus.NewRegistry()).
			ServeHTTP(recorder, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		if got := fmt.Sprint(recorder.Code, " ", recorder.Body); got != want+"\n" {
			t.Errorf("%s: got %q; want %q", path, got, want)
		}
	}
	expect("/healthz", "200 ok")
	expect("/readyz", "503 starting")
	readiness.WaitingFor("its caches")
	expect("/readyz", "503 waiting for its caches")
	readiness.Ready()
	expect("/readyz", "200 ok")
}
