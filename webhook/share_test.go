package webhook

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

func TestTurnGoesToTheHostWithTheFewestRequestsAndThenToTheNewest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShare(1)
		release, _ := s.acquire(t.Context(), "pod", 1)
		var order []string
		for _, request := range []string{"pod/old", "apiserver/only", "pod/new", "pod/newest"} {
			go func() {
				host, _, _ := strings.Cut(request, "/")
				done, _ := s.acquire(t.Context(), host, 1)
				order = append(order, request)
				done()
			}()
			synctest.Wait()
		}
		release()
		synctest.Wait()
		want := []string{"apiserver/only", "pod/newest", "pod/new", "pod/old"}
		if !slices.Equal(order, want) || s.free != 1 || len(s.requests) > 0 {
			t.Errorf("the order is %q, and %d bytes are free", order, s.free)
		}
	})
}
