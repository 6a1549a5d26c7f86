package concurrency

import "sync"

// purpose keeps one sort of request from waiting behind another. A slow fetch must not delay a release.
type purpose uint8

const (
	releases purpose = iota
	cancels
	// repeats are the writes to runs whose last write has failed. Those may hang each time.
	repeats
	// A tenant's own rules may be slow, and other namespaces wait for the answers of a cluster control's.
	ownRules
	clusterRules
	confirmations
	fetches
	notes
	podDeletions
	announcements
)

type laneKey struct {
	namespace string
	purpose   purpose
}

// lanes runs the jobs of each lane in their order, and the lanes side by side. An idle lane costs nothing.
// The zero value is ready to use.
type lanes struct {
	mu      sync.Mutex
	pending map[laneKey][]func()
	busy    sync.WaitGroup
}

func (l *lanes) add(namespace string, purpose purpose, job func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending == nil {
		l.pending = map[laneKey][]func(){}
	}
	key := laneKey{namespace, purpose}
	jobs, isRunning := l.pending[key]
	l.pending[key] = append(jobs, job)
	if !isRunning {
		l.busy.Go(func() { l.drain(key) })
	}
}

func (l *lanes) isBusy(namespace string, purpose purpose) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, isRunning := l.pending[laneKey{namespace, purpose}]
	return isRunning
}

func (l *lanes) drain(key laneKey) {
	for jobs := l.take(key); len(jobs) > 0; jobs = l.take(key) {
		for _, job := range jobs {
			job()
		}
	}
}

// take returns the lane's pending jobs. If there are none, it closes the lane.
func (l *lanes) take(key laneKey) []func() {
	l.mu.Lock()
	defer l.mu.Unlock()
	jobs := l.pending[key]
	if len(jobs) == 0 {
		delete(l.pending, key)
	} else {
		l.pending[key] = nil
	}
	return jobs
}
