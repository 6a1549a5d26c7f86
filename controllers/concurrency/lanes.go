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
	lookaheads
	notes
	podDeletions
	announcements
)

// Lane is one namespace's requests for one purpose.
type Lane struct {
	namespace string
	purpose   purpose
}

// Background runs the jobs of each lane in their order.
type Background interface {
	Add(lane Lane, job func())
	IsBusy(lane Lane) bool
}

// Lanes is the Background that runs the lanes side by side. An idle lane costs nothing. The zero value is ready to use.
type Lanes struct {
	mu      sync.Mutex
	pending map[Lane][]func()
	busy    sync.WaitGroup
}

// Add never waits.
func (l *Lanes) Add(lane Lane, job func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending == nil {
		l.pending = map[Lane][]func(){}
	}
	jobs, isRunning := l.pending[lane]
	l.pending[lane] = append(jobs, job)
	if !isRunning {
		l.busy.Go(func() { l.drain(lane) })
	}
}

// IsBusy reports whether the lane has a job that has not returned.
func (l *Lanes) IsBusy(lane Lane) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, isRunning := l.pending[lane]
	return isRunning
}

// Wait returns once no lane is busy.
func (l *Lanes) Wait() { l.busy.Wait() }

func (l *Lanes) drain(lane Lane) {
	for jobs := l.take(lane); len(jobs) > 0; jobs = l.take(lane) {
		for _, job := range jobs {
			job()
		}
	}
}

// take returns the lane's pending jobs. If there are none, it closes the lane.
func (l *Lanes) take(lane Lane) []func() {
	l.mu.Lock()
	defer l.mu.Unlock()
	jobs := l.pending[lane]
	if len(jobs) == 0 {
		delete(l.pending, lane)
	} else {
		l.pending[lane] = nil
	}
	return jobs
}
