package origin

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
)

// steps tells which step of a fetch each request is. After a failure, a resolver repeats the request or begins again.
type steps struct {
	mu sync.Mutex
	// seen are the requests since the last failure.
	seen          []string
	first, broken string
}

// reaches reports whether the request is the given step, counted from 1.
func (s *steps) reaches(r *http.Request, step int) bool {
	body, _ := io.ReadAll(r.Body) // The handler reports a cut request.
	r.Body = io.NopCloser(bytes.NewReader(body))
	request := fmt.Sprintf("%s %s %s", r.Method, r.URL, body)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.first == "" {
		s.first = request
	}
	if request == s.broken && request != s.first {
		return true
	}
	if s.seen, s.broken = append(s.seen, request), ""; len(s.seen) != step {
		return false
	}
	s.seen, s.broken = nil, request
	return true
}

// isNext reports whether the next request will be the given step.
func (s *steps) isNext(step int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.seen)+1 == step
}

// length ends with the last request that was new, since a resolver may fetch once more after it has succeeded.
func (s *steps) length() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, request := range s.seen {
		if slices.Index(s.seen, request) == i {
			n = i + 1
		}
	}
	return n
}

func (s *steps) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen, s.first = nil, ""
}
