package cluster

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// maxLiveReads is how many requests of one namespace read from the API server at once. A tenant chooses how large those answers are.
const maxLiveReads = 4

// namespaceLimiter makes each namespace's reads take turns, and no namespace wait for another. The zero value is ready to use.
type namespaceLimiter struct {
	mu    sync.Mutex
	turns map[string]*turns
}

type turns struct {
	*semaphore.Weighted

	users int
}

func (l *namespaceLimiter) do(ctx context.Context, namespace string, read func() error) error {
	t := l.join(namespace)
	defer l.leave(namespace)
	if err := t.Acquire(ctx, 1); err != nil {
		return err
	}
	defer t.Release(1)
	return read()
}

func (l *namespaceLimiter) join(namespace string) *turns {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.turns == nil {
		l.turns = map[string]*turns{}
	}
	if l.turns[namespace] == nil {
		l.turns[namespace] = &turns{Weighted: semaphore.NewWeighted(maxLiveReads)}
	}
	l.turns[namespace].users++
	return l.turns[namespace]
}

func (l *namespaceLimiter) leave(namespace string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.turns[namespace].users--
	if l.turns[namespace].users == 0 {
		delete(l.turns, namespace)
	}
}
