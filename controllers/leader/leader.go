// Package leader elects one controller, and keeps a deposed one from writing.
//
// Leader election alone does not: a process that was frozen past its lease goes
// on with what it had decided, until it next tries to renew.
package leader

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
)

// A standby takes over within LeaseDuration and two jittered retry periods, which is under 20 seconds.
const (
	LeaseDuration = 12 * time.Second
	RenewDeadline = 9 * time.Second
	RetryPeriod   = 1500 * time.Millisecond

	// WriteTimeout bounds one write, on the server too.
	WriteTimeout = 5 * time.Second
	// margin separates the last write's deadline from the earliest takeover.
	margin = time.Second
)

// ErrNotLeading fails a write that was never sent.
var ErrNotLeading = errors.New("this replica's lease has run out")

// Lock is a lease that knows how long it is good for.
type Lock struct {
	resourcelock.Interface

	clock clock.PassiveClock
	until atomic.Pointer[time.Time]
	// holder is who had the lease when it was last read or written. Only the elector's goroutine uses it.
	holder string
}

// NewLock returns the lock on a Lease.
func NewLock(config *rest.Config, namespace, name, identity string) (*Lock, error) {
	config = rest.CopyConfig(config)
	// One hanging request must leave time for another before the renewal is due.
	config.Timeout = RenewDeadline / 2
	client, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Lock{clock: clock.RealClock{}, Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: name},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}}, nil
}

// Get reads the lease.
func (l *Lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil {
		l.holder = record.HolderIdentity
	}
	return record, raw, err
}

// Create takes a lease that did not exist.
func (l *Lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

// Update takes, renews or gives up the lease.
func (l *Lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *Lock) write(
	ctx context.Context, record resourcelock.LeaderElectionRecord, store func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	if record.HolderIdentity != l.Identity() {
		l.until.Store(nil)
		// Before client-go gives up a lease it reads it again, but does not look at who has it now.
		if l.holder != l.Identity() {
			return nil
		}
		return store(ctx, record)
	}
	// Rivals count from when they see the write, which is never before it was sent.
	until := l.clock.Now().Add(LeaseDuration - margin)
	err := store(ctx, record)
	if err == nil {
		l.until.Store(&until)
		l.holder = record.HolderIdentity
	}
	return err
}

// Fence wraps a transport so that every write has a deadline inside the lease.
func (l *Lock) Fence(next http.RoundTripper) http.RoundTripper { return fence{l, next} }

type fence struct {
	lock *Lock
	next http.RoundTripper
}

func (f fence) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return f.next.RoundTrip(request)
	}
	var left time.Duration
	if until := f.lock.until.Load(); until != nil {
		left = min(until.Sub(f.lock.clock.Now()), WriteTimeout).Truncate(time.Millisecond)
	}
	if left <= 0 {
		if request.Body != nil {
			_ = request.Body.Close() // A RoundTripper must, even when it fails.
		}
		return nil, ErrNotLeading
	}
	ctx, cancel := context.WithTimeout(request.Context(), left)
	request = request.Clone(ctx)
	query := request.URL.Query()
	query.Set("timeout", left.String())
	request.URL.RawQuery = query.Encode()
	response, err := f.next.RoundTrip(request)
	if err != nil {
		cancel()
		return nil, err
	}
	response.Body = cancelOnClose{response.Body, cancel}
	return response, nil
}

type cancelOnClose struct {
	io.ReadCloser

	cancel context.CancelFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}
