package webhook

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestCallerThatKeepsStallingDelaysAnotherByOneBodysTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShare(shareBytes)
		stalling, stop := context.WithCancel(t.Context())
		var stalled, prompt sync.WaitGroup
		for range 4 {
			stalled.Go(func() {
				for stalling.Err() == nil {
					if release, err := s.acquire(stalling, "pod", shareBytes/2); err == nil {
						time.Sleep(largeBodyTime) // On the test's own clock.
						release()
					}
				}
			})
		}
		time.Sleep(time.Second)
		for range 20 {
			prompt.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), largeBodyTime)
				defer cancel()
				release, err := s.acquire(ctx, "apiserver", 200<<10)
				if err != nil {
					t.Error(err)
					return
				}
				time.Sleep(time.Millisecond)
				release()
			})
		}
		prompt.Wait()
		stop()
		stalled.Wait()
		if s.free != shareBytes {
			t.Errorf("%d bytes are free afterwards", s.free)
		}
	})
}
