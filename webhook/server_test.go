package webhook_test

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tekton-usher/usher/webhook"
)

func TestShutdownFinishesTheRequestsUnderWay(t *testing.T) {
	// Only for its certificate, and a client that trusts it.
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	server := &webhook.Server{
		Log:         slog.New(slog.DiscardHandler),
		Certificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &donor.TLS.Certificates[0], nil },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			stop()
			// Answer only once the port has closed.
			for {
				conn, err := new(net.Dialer).DialContext(r.Context(), "tcp", listener.Addr().String())
				if err != nil {
					break
				}
				_ = conn.Close()
			}
			w.WriteHeader(http.StatusTeapot)
		}),
	}
	served := make(chan error)
	go func() { served <- server.Serve(ctx, listener) }()

	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+listener.Addr().String(), nil)
	response, err := donor.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if err := <-served; err != nil || response.StatusCode != http.StatusTeapot {
		t.Errorf("got %s, and the server ended with %v", response.Status, err)
	}
}
