package cluster

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestHangingReadsHoldUpOnlyTheirOwnNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const requests, documentedLimit = 300, 4
		var cache Cache
		var begun atomic.Int32
		answered := make(chan struct{})
		for range requests {
			go func() {
				_ = cache.InTurn(t.Context(), "careless", func() error { begun.Add(1); <-answered; return nil })
			}()
		}
		synctest.Wait()
		if n := begun.Load(); n != documentedLimit {
			t.Errorf("%d reads are under way, want %d", n, documentedLimit)
		}

		read := func(namespace string) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			return cache.InTurn(ctx, namespace, func() error { return nil })
		}
		if err := read("neighbour"); err != nil {
			t.Errorf("another namespace's read: %v", err)
		}
		if err := read("careless"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a read whose turn never came returned %v, want a timeout", err)
		}

		close(answered)
		synctest.Wait()
		if n := begun.Load(); n != requests {
			t.Errorf("%d of %d reads had their turn", n, requests)
		}
		if n := len(cache.liveReads.turns); n != 0 {
			t.Errorf("%d namespaces are remembered after their last read", n)
		}
	})
}
