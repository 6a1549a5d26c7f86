package webhook

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// requestTimeout is the longest that the API server ever waits for a webhook.
	requestTimeout = 30 * time.Second
	// maxHeaderBytes leaves room for a bearer token.
	maxHeaderBytes = 16 << 10
)

// Server serves a handler over TLS.
type Server struct {
	Handler http.Handler
	// Certificate is asked on every handshake, so a new pair needs no restart.
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// DrainDelay is how long the server goes on answering once told to stop,
	// while the Service's endpoints catch up.
	DrainDelay time.Duration
	Log        *slog.Logger
}

// Serve answers on listener until ctx ends, and then drains.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	var draining atomic.Bool
	// Under HTTP/2, the unread body of a request that waits its turn would block the others on its connection.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if draining.Load() {
				// Sends the caller's next request to a replica that is staying.
				w.Header().Set("Connection", "close")
			}
			s.Handler.ServeHTTP(w, r)
		}),
		Protocols:         &protocols,
		TLSConfig:         &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.Certificate},
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: requestTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      requestTimeout,
		// Longer than client-go's 90 seconds, so that it is the caller who closes an idle connection.
		IdleTimeout: 2 * time.Minute,
		ErrorLog:    slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
	}
	new(connections).watch(server)
	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(listener, "", "") }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	draining.Store(true)
	s.Log.Info("draining connections", "delay", s.DrainDelay)
	time.Sleep(s.DrainDelay)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	return server.Shutdown(ctx)
}
