// Package origin serves Tekton resources on loopback in the ways that Tekton's
// resolvers fetch them, and fails on demand.
package origin

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tekton-usher/usher/e2e/sandbox"
)

// Fault is how an origin fails: one of the constants, or an HTTP status.
type Fault int32

// The faults that are not a status.
const (
	Healthy Fault = iota
	// Refuse closes the port.
	Refuse
	// Drop closes each connection without an answer.
	Drop
	// Hang answers no request that arrives meanwhile.
	Hang
)

func (f Fault) String() string {
	if names := [...]string{"healthy", "refused", "dropped", "hanging"}; int(f) < len(names) {
		return names[f]
	}
	return fmt.Sprint(int32(f))
}

// Origin is a server with a switch.
type Origin struct {
	// Address is host and port.
	Address string
	// Reply is the body of a failure with a status.
	Reply string

	handler  http.Handler
	fault    atomic.Int32
	requests atomic.Int64

	mu     sync.Mutex
	server *http.Server
}

// Start serves handler on loopback until Close.
func Start(ctx context.Context, handler http.Handler) (*Origin, error) {
	return StartOn(ctx, "127.0.0.1", handler)
}

// StartOn is Start for a sandbox with a network of its own.
func StartOn(ctx context.Context, host string, handler http.Handler) (*Origin, error) {
	port, err := sandbox.FreePort(ctx)
	if err != nil {
		return nil, err
	}
	o := &Origin{Address: fmt.Sprint(host, ":", port), handler: handler}
	return o, o.Set(ctx, Healthy)
}

// URL is the origin's base.
func (o *Origin) URL() string { return "http://" + o.Address }

// Requests counts what has reached the origin.
func (o *Origin) Requests() int { return int(o.requests.Load()) }

// Set makes the origin fail, or heals it.
func (o *Origin) Set(ctx context.Context, fault Fault) error {
	o.fault.Store(int32(fault))
	if fault == Refuse {
		o.Close()
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.server != nil {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.Address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(o.serve), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	o.server = server
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	return nil
}

// Close stops listening, and cuts all connections.
func (o *Origin) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.server != nil {
		_ = o.server.Close()
		o.server = nil
	}
}

func (o *Origin) serve(w http.ResponseWriter, r *http.Request) {
	o.requests.Add(1)
	switch fault := Fault(o.fault.Load()); fault {
	case Healthy:
		o.handler.ServeHTTP(w, r)
	case Refuse, Drop:
		panic(http.ErrAbortHandler)
	case Hang:
		<-r.Context().Done()
	default:
		http.Error(w, o.Reply, int(fault))
	}
}
