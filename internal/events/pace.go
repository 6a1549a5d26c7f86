package events

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"
)

// One tenant can submit thousands of runs at once. Telling each why it waits, as fast as the API server allows,
// would take more of the leader than all other tenants do. Those at the front learn it from their waiting lines meanwhile.
const (
	waitsAtOnce    = 250
	waitsPerSecond = 5
	// pacedNamespaces is how many are remembered. One that is forgotten starts afresh.
	pacedNamespaces = 1000
)

// pace spaces out each namespace's Events about waits, and no others.
type pace struct {
	mu       sync.Mutex
	limiters *lru.Cache
}

func (p *pace) delayOf(e Event) time.Duration {
	if e.Reason != Held && e.Reason != TaskHeld {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	known, _ := p.limiters.Get(e.About.Namespace)
	limiter, isKnown := known.(*rate.Limiter)
	if !isKnown {
		limiter = rate.NewLimiter(waitsPerSecond, waitsAtOnce)
		p.limiters.Add(e.About.Namespace, limiter)
	}
	return limiter.Reserve().Delay()
}
