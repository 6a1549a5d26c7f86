package webhook

import (
	"context"
	"slices"
	"sync"
)

// share is a number of bytes that requests take turns to hold.
//
// Anyone can connect, announce a large body and send nothing. In the order of arrival, a few such callers would keep the API server out.
// So the turn goes to the caller that has the fewest requests here, and among equals to the newest request.
type share struct {
	mu      sync.Mutex
	free    int64
	waiting []*turn
	// requests counts, by the caller's host, those that wait or hold.
	requests map[string]int
}

type turn struct {
	host    string
	size    int64
	granted chan struct{}
}

func newShare(size int64) *share { return &share{free: size, requests: map[string]int{}} }

// acquire returns errBusy if ctx ends before the request's turn has come.
func (s *share) acquire(ctx context.Context, host string, size int64) (release func(), err error) {
	t := &turn{host: host, size: size}
	release = func() { s.leave(t) }
	if s.enter(t) {
		return release, nil
	}
	select {
	case <-t.granted:
		return release, nil
	case <-ctx.Done():
		release()
		return nil, errBusy
	}
}

func (s *share) enter(t *turn) (isGranted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[t.host]++
	if len(s.waiting) == 0 && t.size <= s.free {
		s.free -= t.size
		return true
	}
	t.granted, s.waiting = make(chan struct{}), append(s.waiting, t)
	s.grant()
	return false
}

func (s *share) leave(t *turn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.waiting, t); i >= 0 {
		s.waiting = slices.Delete(s.waiting, i, i+1)
	} else {
		s.free += t.size
	}
	if s.requests[t.host]--; s.requests[t.host] == 0 {
		delete(s.requests, t.host)
	}
	s.grant()
}

func (s *share) grant() {
	for len(s.waiting) > 0 {
		next := 0
		for i, t := range s.waiting {
			if s.requests[t.host] <= s.requests[s.waiting[next].host] {
				next = i
			}
		}
		t := s.waiting[next]
		if t.size > s.free {
			return
		}
		s.free, s.waiting = s.free-t.size, slices.Delete(s.waiting, next, next+1)
		close(t.granted)
	}
}
