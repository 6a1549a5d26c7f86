// Package origin serves Tekton resources on loopback in the ways that Tekton's
// resolvers fetch them, and fails on demand.
package origin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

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
	// Reset resets each connection.
	Reset
	// StopShort closes each connection halfway through the answer.
	StopShort
	// Hang answers no request that arrives meanwhile.
	Hang
)

func (f Fault) String() string {
	if names := [...]string{"healthy", "refused", "dropped", "reset", "stopping-short", "hanging"}; int(f) < len(names) {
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
	// Step, if set, is the one request of each fetch that fails, counted from 1. A refusal lasts from then on.
	Step int

	handler           http.Handler
	fault             atomic.Int32
	requests, hanging atomic.Int64
	steps             steps

	mu       sync.Mutex
	server   *http.Server
	listener net.Listener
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

// Hanging counts the requests that hang now.
func (o *Origin) Hanging() int { return int(o.hanging.Load()) }

// Steps is the number of requests in one fetch, once a fetch has succeeded.
func (o *Origin) Steps() int {
	return o.steps.length()
}

// Set makes the origin fail, or heals it.
func (o *Origin) Set(ctx context.Context, fault Fault) error {
	o.fault.Store(int32(fault))
	if fault == Refuse && o.Step <= 1 {
		o.Close()
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.server != nil {
		return nil
	}
	listener, err := o.listen(ctx)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(o.serve), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	o.server, o.listener = server, listener
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	return nil
}

// listen waits for the port, which may outlive Close: a child process has a copy of each socket from its fork to its exec.
func (o *Origin) listen(ctx context.Context) (listener net.Listener, err error) {
	isInUse := func(err error) bool { return errors.Is(err, syscall.EADDRINUSE) }
	err = retry.OnError(wait.Backoff{Duration: time.Millisecond, Factor: 2, Steps: 14}, isInUse, func() error {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", o.Address)
		return err
	})
	return listener, err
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

func (o *Origin) stopListening() {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = o.listener.Close()
}

func (o *Origin) serve(w http.ResponseWriter, r *http.Request) {
	o.requests.Add(1)
	fault := Fault(o.fault.Load())
	if !o.steps.reaches(r, o.Step) && o.Step > 0 {
		if fault == Refuse && o.steps.isNext(o.Step) {
			w.Header().Set("Connection", "close")
			o.stopListening()
		}
		fault = Healthy
	}
	switch fault {
	case Healthy:
		o.handler.ServeHTTP(w, r)
	case Refuse, Drop:
		panic(http.ErrAbortHandler)
	case Reset:
		conn, _, _ := http.NewResponseController(w).Hijack()
		if tcp, ok := conn.(*net.TCPConn); ok {
			_, _ = tcp.SetLinger(0), tcp.Close()
		}
	case StopShort:
		whole := httptest.NewRecorder()
		o.handler.ServeHTTP(whole, r)
		maps.Copy(w.Header(), whole.Header())
		w.Header().Set("Content-Length", strconv.Itoa(whole.Body.Len()+1))
		w.WriteHeader(whole.Code)
		_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2]) // The server then closes the connection.
	case Hang:
		o.hanging.Add(1)
		defer o.hanging.Add(-1)
		<-r.Context().Done()
	default:
		http.Error(w, o.Reply, int(fault))
	}
}
