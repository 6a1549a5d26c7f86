package controllers

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// stuckAfter is well beyond the time for which a pass waits for a watch.
	stuckAfter    = time.Minute
	watchdogEvery = 5 * time.Second
)

// Watchdog is a reconciler with one worker, which never waits for a write. It is also a runnable that fails when that worker is stuck.
// That stops the manager, which gives up the lease, so the standby takes over.
type Watchdog struct {
	name       string
	reconciler reconcile.Reconciler
	clock      clock.Clock
	// began is nil between two passes.
	began atomic.Pointer[time.Time]
}

// NewWatchdog wraps a reconciler.
func NewWatchdog(name string, r reconcile.Reconciler, clk clock.Clock) *Watchdog {
	return &Watchdog{name: name, reconciler: r, clock: clk}
}

// Reconcile is the wrapped reconciler's.
func (w *Watchdog) Reconcile(ctx context.Context, key reconcile.Request) (reconcile.Result, error) {
	w.began.Store(new(w.clock.Now()))
	defer w.began.Store(nil)
	return w.reconciler.Reconcile(ctx, key)
}

// Start returns an error once a pass has taken too long.
func (w *Watchdog) Start(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-w.clock.After(watchdogEvery):
		}
		if began := w.began.Load(); began != nil && w.clock.Since(*began) > stuckAfter {
			return fmt.Errorf("the worker of %s has been stuck for over %s, so this leader gives way to the standby", w.name, stuckAfter)
		}
	}
}
