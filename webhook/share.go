package webhook

import (
	"context"
	"slices"
	"sync"
	"time"
)

// share is a number of bytes that requests take turns to hold.
//
// Anyone can connect, announce a large body and send nothing. In the order of arrival, a few such callers would keep the API server out.
// So the turn goes to the caller whose requests have held the share for the least time, and among equals to the newest request.
type share struct {
	mu      sync.Mutex
	free    int64
	waiting []*turn
	// callers are by host, for as long as one of its requests waits or holds.
	callers map[string]*caller
}

type caller struct {
	requests int
	held     time.Duration
}

type turn struct {
	host    string
	size    int64
	granted chan struct{}
	since   time.Time
}

func newShare(size int64) *share { return &share{free: size, callers: map[string]*caller{}} }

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
	if s.callers[t.host] == nil {
		s.callers[t.host] = &caller{}
	}
	s.callers[t.host].requests++
	if len(s.waiting) == 0 && t.size <= s.free {
		s.take(t)
		return true
	}
	t.granted, s.waiting = make(chan struct{}), append(s.waiting, t)
	s.grant()
	return false
}

func (s *share) leave(t *turn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	from := s.callers[t.host]
	if i := slices.Index(s.waiting, t); i >= 0 {
		s.waiting = slices.Delete(s.waiting, i, i+1)
	} else {
		s.free += t.size
		from.held += time.Since(t.since)
	}
	if from.requests--; from.requests == 0 {
		delete(s.callers, t.host)
	}
	s.grant()
}

func (s *share) take(t *turn) { s.free, t.since = s.free-t.size, time.Now() }

func (s *share) grant() {
	for len(s.waiting) > 0 {
		next := 0
		for i, t := range s.waiting {
			if s.callers[t.host].held <= s.callers[s.waiting[next].host].held {
				next = i
			}
		}
		t := s.waiting[next]
		if t.size > s.free {
			return
		}
		s.waiting = slices.Delete(s.waiting, next, next+1)
		s.take(t)
		close(t.granted)
	}
}
